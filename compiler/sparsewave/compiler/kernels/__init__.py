"""Lowerings to `gpu.launch`. Each composes the parts in `pieces`, and knows no vendor."""
