"""The linear-Gaussian model: each row is the sum of its features, plus noise."""
