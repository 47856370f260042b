"""Agreement with human raters: the statistics, the gates and the report."""
