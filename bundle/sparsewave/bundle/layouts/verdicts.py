"""Verdicts: the byte that each block of `check_csr` leaves, once it has read all of its share.

A structure is sound if its offsets rise from 0 to the number of entries, and its columns fit.
`SOUND + n` also says that no row of the share has more than 2 ** n entries, with the least such n.
"""

VERSION = 1
PENDING, SOUND, FAULTY = 0, 1, 127
DEPTH = 8
"""Places that a thread looks at, all in flight together."""
