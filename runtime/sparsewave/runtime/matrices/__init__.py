"""Sparse matrices on the host: validated, canonical, and read from files."""
