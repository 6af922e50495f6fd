"""Flat topics: latent Dirichlet allocation, and the hierarchical Dirichlet process."""
