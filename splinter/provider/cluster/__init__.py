"""A provider on its own Dask cluster: the workers hold its rows and derived tables, in shards."""
