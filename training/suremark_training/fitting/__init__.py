"""Fit and calibrate an item's models."""
