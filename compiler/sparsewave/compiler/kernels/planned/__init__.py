"""The tuned kernels, which read the arrays of a plan rather than CSR."""
