"""`LatentGaussian`: its views of columns, its covariance, and its own moves."""
