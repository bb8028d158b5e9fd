"""Storage formats: the arrays that the runtime builds and that traversals read.

Each format is described and versioned here alone.
"""
