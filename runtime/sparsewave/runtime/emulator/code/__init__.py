"""From a code object to a checked graph of executable basic blocks."""
