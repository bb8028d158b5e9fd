"""What `sparsewave-bundle` does between a module and a folder."""
