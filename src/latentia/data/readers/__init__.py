"""Readers for the files that people have, and the files that keep a model."""
