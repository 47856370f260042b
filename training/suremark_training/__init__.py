"""From an item and its scored responses to a validated version."""
