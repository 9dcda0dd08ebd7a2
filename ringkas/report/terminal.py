"""A table of scores as aligned plain text."""

from collections.abc import Mapping

from ringkas.report.table import Table


def format_table(rows: Mapping[str, Mapping[str, float]], corner: str = "") -> str:
    """A line for each row and a column for each inner key. A missing value shows as a dash."""
    columns = list(dict.fromkeys(key for row in rows.values() for key in row))
    lines = [
        [name, *(f"{row[key]:.2f}" if key in row else "-" for key in columns)]
        for name, row in rows.items()
    ]
    return Table([corner, *columns], lines).terminal()
