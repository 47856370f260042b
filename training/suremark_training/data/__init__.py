"""An item's scored responses: read from its tables, checked, screened and split."""
