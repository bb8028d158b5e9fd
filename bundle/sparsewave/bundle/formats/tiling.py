"""The tiling of dense rows over groups of lanes, in every traversal that has such groups."""

from dataclasses import asdict, dataclass, replace

ABSENT = -1
"""Stands in the place of a row or a column, in a slot that holds no entry."""
NEAR_LIMIT = 0xFFFF
"""A distance between columns that is below this fits in 16 bits, and is not taken for `ABSENT`."""

SHUFFLE_REACH = 32
"""The lanes between which every chip exchanges values without going through workgroup memory."""
WIDEST_ACCESS = 16
"""The bytes that a lane can load at once."""
WIDEST_ROW = 2**31 - 2**16
"""The most elements in a dense row, so that a kernel finds a row with one widening multiply."""


@dataclass(frozen=True)
class Tiling:
    """The shape of a lane group's work. A *panel* is the features that the group covers at once."""

    lanes: int
    """The lanes in a group."""
    vector: int
    """The adjacent elements in one access. It divides each width and stride, and its bytes each
    address."""
    vectors: int
    """The accesses that a lane makes to each dense row."""
    chunk: int
    """The entries whose dense rows are in flight together."""
    block_size: int
    deep: bool = False
    """Whether a computation that contracts an axis may have rows that are longer than a panel.
    The loop over further panels costs registers."""
    heads_per_group: int = 1
    """The heads that share a group's lanes, side by side. It divides the number of heads."""

    @property
    def features(self) -> int:
        """Returns the features that one lane holds."""
        return self.vector * self.vectors

    @property
    def panel(self) -> int:
        return self.lanes // self.heads_per_group * self.features

    @property
    def groups_per_block(self) -> int:
        return self.block_size // self.lanes

    def for_heads(self, count: int) -> "Tiling":
        """Returns the tiling in which a group takes `count` heads, each with as many lanes."""
        lanes = self.lanes // self.heads_per_group * count
        return replace(self, lanes=lanes, heads_per_group=count)

    def attributes(self) -> dict[str, int]:
        """Returns the tiling as a request's attributes.

        `heads_per_group` is left out when it is 1, so that the keys in existing packs still match.
        """
        attributes = asdict(self)
        if self.heads_per_group == 1:
            del attributes["heads_per_group"]
        return attributes

    def panels_across(self, width: int) -> int:
        return -(-width // self.panel)
