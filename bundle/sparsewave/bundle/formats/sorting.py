"""The radix sort. Each pass orders the keys by one digit, from the least significant one up."""

DIGIT_BITS = 5
DIGITS = 1 << DIGIT_BITS
