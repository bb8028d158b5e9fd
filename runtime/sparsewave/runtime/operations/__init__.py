"""What can be computed over a matrix. Each operation is a Python function that is traced."""
