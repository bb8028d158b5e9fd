"""What SparseWave is compared with."""
