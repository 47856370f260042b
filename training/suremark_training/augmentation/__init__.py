"""Remedies for rare levels of written responses. Each sees only the rows that a model is fitted on."""
