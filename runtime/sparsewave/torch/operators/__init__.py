"""The `torch.library` operators, their shapes for tracing, and their gradients.

An operator takes only tensors and numbers. So `graph` is a handle from `patterns.new_handle`, and a
size that tracing cannot read off another operand comes as an integer.
"""
