"""Checks that can keep a response from being scored, however confident the model is."""
