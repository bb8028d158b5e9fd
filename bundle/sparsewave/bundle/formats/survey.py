"""The few numbers that the host learns of a pattern on a device.

Each block of `survey_rows` stores four findings. The first three add up over the blocks, and the
last is their greatest.

| Finding | Counts |
| --- | --- |
| Faults | The offsets that step back, or that do not start at 0 and end at the number of entries |
| Descents | The entries whose column is not above that of the entry before, in the same row |
| Empty rows | The rows without an entry |
| Longest row | Its entries |

`take_csr` does the same for a caller's arrays, in which a column out of range is a fault too.
"""

FIELDS = 4

MOST_USES = 2**20 - 1
"""A column's entries are counted up to here, which the radix sort orders in four passes."""
