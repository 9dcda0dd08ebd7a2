"""A table of scores as aligned plain text."""

from collections.abc import Mapping


def format_table(rows: Mapping[str, Mapping[str, float]], corner: str = "") -> str:
    """A line for each row and a column for each inner key. A missing value shows as a dash."""
    columns = list(dict.fromkeys(key for row in rows.values() for key in row))
    lines = [[corner, *columns]] + [
        [name, *(f"{row[key]:.2f}" if key in row else "-" for key in columns)]
        for name, row in rows.items()
    ]
    first, *others = (max(map(len, cells)) for cells in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, others)]) for name, *cells in lines
    )
