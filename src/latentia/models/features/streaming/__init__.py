"""The particle filter for linear-Gaussian features."""
