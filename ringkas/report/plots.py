"""Draws plots as inline SVG. Labels stay text, so that the browser can shape any script."""

import contextlib
import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib.figure
import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ringkas.report.escaping import one_line
from ringkas.report.page import Figure

_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "ringkas",  # Makes the output deterministic.
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_SLANTED: dict[str, Any] = {"rotation": 35, "ha": "left", "rotation_mode": "anchor"}
_DASHES = ("-", "--", ":", "-.")  # For when the ten colours run out.
_LONGEST_LABEL = 60


def line_plot(
    caption: str, series: Mapping[str, Mapping[Any, float]], x_label: str = "", y_label: str = ""
) -> Figure:
    """Draws a line for each series, which maps an integer, such as a step, to a value."""
    with _axes(4.4, 2.5) as axes:
        lines = []
        for index, points in enumerate(series.values()):
            xs = sorted(points)
            marker = "." if len(points) < 20 else ""
            dashes = _DASHES[index // 10 % len(_DASHES)]
            lines += axes.plot(xs, [points[x] for x in xs], marker=marker, linestyle=dashes)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.ticklabel_format(useOffset=False)
        axes.set(xlabel=_label(x_label), ylabel=_label(y_label))
        if lines:
            names = [_label(name) for name in series]
            axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        return _to_svg(axes, caption)


def bar_plot(
    caption: str,
    values: Mapping[str, float],
    x_label: str = "",
    intervals: Mapping[str, Sequence[float]] | None = None,
) -> Figure:
    """Draws a horizontal bar for each name, with an error bar where it has an interval."""
    with _axes(3.4, 0.3 + 0.27 * len(values)) as axes:
        axes.barh(range(len(values)), list(values.values()), height=0.65, color="#8ab8e6")
        for place, name in enumerate(values):
            if intervals and name in intervals:
                axes.plot(intervals[name], [place, place], color="#1c2430", marker="|", linewidth=1)
        axes.set_yticks(range(len(values)), [_label(name) for name in values])
        axes.set(xlabel=_label(x_label), ylim=(len(values) - 0.4, -0.6))
        return _to_svg(axes, caption)


def heat_map(
    caption: str, rows: Mapping[str, Mapping[str, float]], columns: Sequence[str], digits: int = 1
) -> Figure:
    """Draws a grid with each value in its cell."""
    values = [[row.get(name, math.nan) for name in columns] for row in rows.values()]
    grid = np.array(values, float)
    high = float(np.nanmax(grid, initial=0)) or 1.0
    with _axes(0.2 + 0.5 * len(columns), 0.2 + 0.25 * len(rows)) as axes:
        if grid.size:
            mesh = axes.pcolormesh(grid, cmap="Blues", vmin=0, vmax=high, edgecolors="white")
            dark = np.asarray(mesh.to_rgba(grid))[..., :3] @ (0.3, 0.59, 0.11) < 0.5
            for y, x in np.argwhere(np.isfinite(grid)):
                text = f"{grid[y, x]:.{digits}f}"
                ink = "white" if dark[y, x] else "black"
                axes.text(x + 0.5, y + 0.5, text, ha="center", va="center", color=ink)
        axes.xaxis.tick_top()
        style = _SLANTED if any(len(name) > 5 for name in columns) else {}
        axes.set_xticks(np.arange(len(columns)) + 0.5, list(map(_label, columns)), **style)
        axes.set_yticks(np.arange(len(rows)) + 0.5, [_label(name) for name in rows])
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.set_frame_on(False)
        return _to_svg(axes, caption)


@contextlib.contextmanager
def _axes(width: float, height: float) -> Iterator[Axes]:
    """Yields axes of this size in inches, labels excluded. The user's matplotlibrc is ignored."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # Matplotlib's font only measures the text.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield matplotlib.figure.Figure(figsize=(width, height)).add_axes((0, 0, 1, 1))


def _label(text: str) -> str:
    """Shortens a long label in the middle, as file names differ at either end."""
    line, half = one_line(text), _LONGEST_LABEL // 2
    return line if len(line) <= _LONGEST_LABEL else f"{line[:half]}…{line[-half:]}"


def _to_svg(axes: Axes, caption: str) -> Figure:
    figure, file = axes.get_figure(root=True), io.StringIO()
    assert figure
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(file, format="svg", bbox_inches="tight", metadata=no_metadata)
    svg = file.getvalue()
    return Figure(Markup(svg[svg.index("<svg") :]), caption)
