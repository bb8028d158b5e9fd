"""The pieces of `sparsewave-run`."""
