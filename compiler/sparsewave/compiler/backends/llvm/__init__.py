"""What the back ends that go through LLVM share."""
