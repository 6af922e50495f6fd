"""Generators of data with known structure, and small examples."""

__all__: list[str] = []
