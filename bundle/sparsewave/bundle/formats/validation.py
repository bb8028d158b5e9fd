"""The validation status: the byte that each block of `check_csr` stores for the part that it read.

A structure is valid if its offsets rise from 0 to the number of entries, and its columns fit.
`VALID + n` also says that no row of that part has more than 2 ** n entries, with the least such n.
"""

VERSION = 1
PENDING, VALID, INVALID = 0, 1, 127
DEPTH = 8
"""The places that a thread looks at, all in flight together."""
