"""Products straight on a caller's CSR arrays, for a structure that is used once."""
