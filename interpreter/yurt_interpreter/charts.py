"""Describes a matplotlib figure in the terms of the SDKs' chart classes."""

import re
from collections.abc import Iterable
from typing import Any

from matplotlib import dates
from matplotlib.category import StrCategoryFormatter, StrCategoryLocator
from matplotlib.collections import PathCollection
from matplotlib.container import BarContainer
from matplotlib.patches import Wedge
from matplotlib.ticker import FixedLocator

Chart = dict[str, Any]

# Past this, describing a chart would take longer than drawing it.
MAX_POINTS = 100_000


def describe_figure(figure: Any) -> Chart | None:
    charts = [describe_axes(axes) for axes in figure.axes if axes.get_label() != "<colorbar>"]
    if len(charts) > 1:
        return {"type": "superchart", "title": figure._suptitle and figure._suptitle.get_text(), "elements": charts}
    return charts[0] if charts else None


def describe_axes(axes: Any) -> Chart:
    chart = {"title": axes.get_title() or None}
    for name, label in (("x", axes.get_xlabel()), ("y", axes.get_ylabel())):
        unit = re.search(r"[(\[]([^()\[\]]+)[)\]]\s*$", label)
        chart |= {f"{name}_label": label or None, f"{name}_unit": unit and unit[1]}
    return chart | (pie(axes) or bars(axes) or boxes(axes) or points(axes) or {"type": "unknown", "elements": []})


def name_of(artist: Any, fallback: str) -> str:
    label = str(artist.get_label() or "_")
    return fallback if label.startswith("_") else label


class Labels:
    """Names positions on an axis."""

    def __init__(self, axis: Any) -> None:
        self._axis, self._named = axis, []
        if isinstance(axis.get_major_locator(), FixedLocator | StrCategoryLocator):
            ticks = axis.get_majorticklocs()
            self._named = list(zip(ticks, axis.get_major_formatter().format_ticks(ticks), strict=True))

    def at(self, position: float) -> str:
        if self._named:
            # Bars in groups stand beside their tick.
            return str(min(self._named, key=lambda tick: abs(tick[0] - position))[1])
        return str(values_on(self._axis, [round(position, 9)])[0]).removesuffix(".0")


def scale_of(axis: Any) -> str:
    if isinstance(axis.converter, dates.DateConverter | dates._SwitchableDateConverter):
        return "datetime"
    return "categorical" if isinstance(axis.get_major_formatter(), StrCategoryFormatter) else str(axis.get_scale())


def values_on(axis: Any, positions: Iterable[float]) -> list[Any]:
    match scale_of(axis):
        case "datetime":
            return [dates.num2date(position).replace(tzinfo=None).isoformat() if position == position else None for position in positions]
        case "categorical":
            return list(axis.get_major_formatter().format_ticks(positions))
        case _:
            return [float(position) for position in positions]


def pie(axes: Any) -> Chart | None:
    wedges = [
        {"label": w.get_label(), "angle": round(abs(w.theta2 - w.theta1), 4), "radius": w.r} for w in axes.patches if isinstance(w, Wedge)
    ]
    return {"type": "pie", "elements": wedges} if wedges else None


def bars(axes: Any) -> Chart | None:
    elements = []
    for number, group in enumerate(container for container in axes.containers if isinstance(container, BarContainer)):
        across = group.orientation == "horizontal"
        label = Labels(axes.yaxis if across else axes.xaxis)
        for bar in group:
            middle = bar.get_y() + bar.get_height() / 2 if across else bar.get_x() + bar.get_width() / 2
            value = bar.get_width() if across else bar.get_height()
            elements.append({"label": label.at(middle), "group": name_of(group, f"Group {number}"), "value": value})
    return {"type": "bar", "elements": elements} if elements else None


def boxes(axes: Any) -> Chart | None:
    """Knows a box plot by its lines: for each box two whiskers, two caps, a median, and then any outliers."""
    lines = [line for line in axes.lines if len(line.get_xydata()) != 5 or line.get_linestyle() == "None"]
    if not lines or len(lines) % 6 or any(len(line.get_xydata()) != 2 for i, line in enumerate(lines) if i % 6 < 5):
        return None
    start, end = lines[2].get_xydata()
    along = 1 if start[1] == end[1] else 0
    label = Labels(axes.xaxis if along else axes.yaxis)
    elements = []
    for i in range(0, len(lines), 6):
        if lines[i + 5].get_linestyle() != "None":
            return None
        low, high, _, _, median, outliers = (line.get_xydata()[:, along].tolist() for line in lines[i : i + 6])
        numbers = {"min": low[1], "first_quartile": low[0], "median": median[0], "third_quartile": high[0], "max": high[1]}
        elements.append({"label": label.at(lines[i].get_xydata()[0][1 - along]), "outliers": outliers} | numbers)
    return {"type": "box_and_whisker", "elements": elements}


def points(axes: Any) -> Chart | None:
    kind, series = "line", [(line, line.get_xydata()) for line in axes.lines if line.get_transform() == axes.transData]
    if not series:
        kind, series = "scatter", [(dots, dots.get_offsets()) for dots in axes.collections if isinstance(dots, PathCollection)]
    if not series or sum(len(xy) for _, xy in series) > MAX_POINTS:
        return None
    chart: Chart = {"type": kind, "elements": []}
    for number, (artist, xy) in enumerate(series):
        pairs = zip(values_on(axes.xaxis, xy[:, 0]), values_on(axes.yaxis, xy[:, 1]), strict=True)
        chart["elements"].append({"label": name_of(artist, f"{'Line' if kind == 'line' else 'Group'} {number}"), "points": list(pairs)})
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        ticks = axis.get_majorticklocs()
        labels = axis.get_major_formatter().format_ticks(ticks)
        chart |= {f"{name}_scale": scale_of(axis), f"{name}_ticks": values_on(axis, ticks), f"{name}_tick_labels": labels}
    return chart
