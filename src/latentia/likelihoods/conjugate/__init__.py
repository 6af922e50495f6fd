"""Likelihoods whose clusters are conjugate in the cells as they stand."""
