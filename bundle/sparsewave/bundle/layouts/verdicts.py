"""Verdicts: the byte that each block of `check_csr` leaves, once it has read all of its share."""

PENDING, SOUND, FAULTY = 0, 1, 2
DEPTH = 8
"""Places that a thread looks at, all in flight together."""
