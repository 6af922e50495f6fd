"""One chain over documents that are cut into shards, on threads or on Dask workers."""
