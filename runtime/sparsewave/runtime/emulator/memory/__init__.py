"""The address spaces: global buffers, LDS and scratch."""
