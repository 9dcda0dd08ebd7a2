"""Tables, pages and plots for people to read. Import `page` and `plots` only to draw one."""

from ringkas.report.table import Cell, Table
from ringkas.report.terminal import format_table

__all__ = ["Cell", "Table", "format_table"]
