"""The parts of sparsewave-compile: its steps, the plan that orders them, and its tools."""
