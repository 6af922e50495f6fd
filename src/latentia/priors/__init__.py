"""Priors on structures of unbounded size, and their finite relatives."""

__all__: list[str] = []
