"""Lowers the product of two sparse matrices, row by row and with no memory but the result's.

`tiers` gives each row a group of threads that suits its size, and `products` deals the row's
products out to that group. `symbolic` collects their columns, and `numeric` adds up their terms.
"""
