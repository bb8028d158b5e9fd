"""From other forms of a program to the dialect."""
