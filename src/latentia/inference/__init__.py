"""Chains, particles, hyperparameter moves and diagnostics, for any model."""
