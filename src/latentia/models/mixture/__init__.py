"""Mixtures: one class for each row."""
