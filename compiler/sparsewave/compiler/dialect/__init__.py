"""The `sparsewave` dialect: one class an operation, its syntax, and its verifier."""
