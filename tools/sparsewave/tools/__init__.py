"""The command-line tools: thin entry points over the other parts."""
