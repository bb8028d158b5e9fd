"""SparseWave's compiler."""
