"""The particle filter for mixtures."""
