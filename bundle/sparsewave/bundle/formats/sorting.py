"""The radix sort. Each pass orders the keys by one digit, from the least significant one up.

A block counts the digits of a *tile* of keys. The counts are stored by digit and then by tile, so
their prefix sum says where each tile's keys of each digit go.
"""

DIGIT_BITS = 5
DIGITS = 1 << DIGIT_BITS
TILE = 2048
