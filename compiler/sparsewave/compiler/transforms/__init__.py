"""Passes over the dialect and over the GPU IR that it lowers to."""
