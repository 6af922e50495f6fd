"""Additive clustering: similarities as sums of the weights of shared features."""
