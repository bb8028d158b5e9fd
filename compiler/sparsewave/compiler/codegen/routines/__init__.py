"""Routines: kernels that do not traverse a matrix, such as those that sort or build a format."""
