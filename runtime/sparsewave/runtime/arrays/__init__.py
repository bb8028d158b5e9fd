"""Arrays on a device, and their exchange with other libraries."""

from sparsewave.runtime.arrays.array import DeviceArray, Layout, row_major_strides

__all__ = ["DeviceArray", "Layout", "row_major_strides"]
