"""A level schedule: the order in which the rows of a triangle can be solved.

A row's *level* is one more than the highest of the rows that it reads. Its *key* is
`level * WIDTHS + width`, where `2 ** width` lanes share the row. A *task* is as many rows of one
key as a wave holds, so no row of a task reads another.

| Array | Holds |
| --- | --- |
| `rows` | The rows, by ascending key |
| `begins`, `ends` | For each of `rows`, its positions in the triangle, without the diagonal |
| `tasks` | `first * WIDTHS + width` for each task, with `first` a place in `rows`; then an end |
"""

VERSION = 1
WIDTHS = 8
