"""Lowers the dialect to `gpu.launch`, and knows no vendor.

`evaluation` generates a computation's arithmetic for one lane, and `traversals` decide which lane
visits which entry. Both are built from `primitives`.
"""
