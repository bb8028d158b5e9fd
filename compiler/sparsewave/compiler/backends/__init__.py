"""From outlined kernels to machine code: one folder a vendor, and what they share."""
