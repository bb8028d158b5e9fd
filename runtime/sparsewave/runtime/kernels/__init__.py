"""Where kernels come from: a pack, then the cache, then a compiler."""
