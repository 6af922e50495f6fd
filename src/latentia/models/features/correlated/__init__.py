"""Features under correlated noise: what varies continuously across columns is not a feature."""
