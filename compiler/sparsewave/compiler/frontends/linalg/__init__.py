"""From linalg on sparse tensors to the dialect."""
