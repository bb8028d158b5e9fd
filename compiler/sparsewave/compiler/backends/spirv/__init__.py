"""The SPIR-V back end, which writes kernels for OpenCL."""
