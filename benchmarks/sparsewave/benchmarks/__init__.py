"""SparseWave beside the vendor's sparse library: `sparsewave-bench`, and the pieces of it."""
