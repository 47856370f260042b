"""What comes from outside: tables, drawings and texts."""
