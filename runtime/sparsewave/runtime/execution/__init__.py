"""Runs plans: writes kernels' arguments, keeps workspaces, and launches on streams."""
