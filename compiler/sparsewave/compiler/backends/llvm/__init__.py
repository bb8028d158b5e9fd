"""The code that the AMD and NVIDIA back ends share, since both go through LLVM."""
