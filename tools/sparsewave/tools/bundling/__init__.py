"""The steps by which `sparsewave-bundle` turns a module into a bundle."""
