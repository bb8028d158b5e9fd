"""A matrix's values, and the wait for the kernel that writes them."""

from sparsewave.runtime.arrays import DeviceArray


class StoredValues:
    """Values in CSR's order. Nothing waits for them until they are used."""

    def __init__(self, array: DeviceArray, is_ready: bool = True) -> None:
        self._array, self._is_ready = array, is_ready
        self.dtype = array.layout.dtype

    @property
    def on_device(self) -> DeviceArray:
        """The values, ready for any stream."""
        if not self._is_ready:
            # For the whole device, since the stream that writes them may have been destroyed.
            self._array.layout.device.synchronize()
            self._is_ready = True
        return self._array
