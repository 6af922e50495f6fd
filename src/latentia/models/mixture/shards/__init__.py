"""Sampling rows that are cut into shards, on threads or on Dask workers."""
