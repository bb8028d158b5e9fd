"""Floating-point functions built from arithmetic, so that no device library is needed."""
