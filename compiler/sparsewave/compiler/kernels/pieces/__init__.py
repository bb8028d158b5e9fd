"""What kernels are made of: storage formats, teams of threads, reductions and outputs."""
