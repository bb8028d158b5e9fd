"""The pass manager and the named pipelines."""
