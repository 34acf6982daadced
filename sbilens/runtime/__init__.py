"""Files, HDF5, resuming, shards, seeds and progress: what any long job needs."""
