"""Kernels that read CSR as the caller has it, with nothing worked out beforehand."""
