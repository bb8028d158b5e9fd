"""Builds IR from code that reads like the algorithm."""
