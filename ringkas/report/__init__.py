"""Tables for people to read."""

from ringkas.report.terminal import format_table

__all__ = ["format_table"]
