"""Sparsity patterns and matrices on a device, with the plans that they have been given."""
