"""The arrays that planners derive and tuned kernels read. Each layout is described here alone."""
