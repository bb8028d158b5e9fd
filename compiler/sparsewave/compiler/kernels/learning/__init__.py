"""The kernels of training, on the segments of `kernels.planned`."""
