"""Turns what IPython displays into the SDKs' results."""

import base64
import datetime
import math
import sys
from contextlib import suppress
from typing import Any

from IPython.core.formatters import DisplayFormatter

from .wire import Event

FIELDS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    "e2b/data": "data",
    "e2b/chart": "chart",
}
# A larger table, chart, list or dict comes without its `data`, `chart` or `json`.
MAX_VALUES = 1_000_000
MAX_CHARACTERS = 8_000_000


class Formats(DisplayFormatter):
    def format(self, value: object, *args: Any, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        bundle, metadata = super().format(value, *args, **options)
        # These are extras, and no reason for a cell to fail.
        with suppress(Exception):
            if bundle:
                bundle = structured(value) | bundle
        if type(value) is str and "text/plain" in bundle:
            # E2B's SDKs expect a string's repr without its quotes.
            bundle["text/plain"] = bundle["text/plain"][1:-1]
        return bundle, metadata


def structured(value: Any) -> dict[str, Any]:
    if is_a(value, "pandas", "DataFrame") and value.size <= MAX_VALUES:
        return {"e2b/data": Converter().plain({name: column.tolist() for name, column in value.items()})}
    if is_a(value, "matplotlib.figure", "Figure"):
        from .charts import describe_figure

        return {"e2b/chart": Converter().plain(describe_figure(value))}
    if isinstance(value, dict | list):
        return {"application/json": Converter(strict=True).plain(value)}
    return {}


def is_a(value: object, module: str, name: str) -> bool:
    """Is isinstance, without importing a library that no cell has."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


class Converter:
    """Converts to what JSON can hold. It raises ValueError past its limits and, if strict, at a type that it would have to print."""

    def __init__(self, limited: bool = True, strict: bool = False) -> None:
        self._left = MAX_VALUES if limited else math.inf
        self._characters_left = MAX_CHARACTERS if limited else math.inf
        self._strict = strict

    def plain(self, value: Any) -> Any:
        self._left -= 1
        if isinstance(value, str | bytes):
            self._characters_left -= len(value)
        if self._left < 0 or self._characters_left < 0:
            raise ValueError("too large")
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else None
        if isinstance(value, dict):
            return {str(key): self.plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.plain(item) for item in value]
        if type(value).__name__ in ("NaTType", "NAType"):
            return None
        if isinstance(value, datetime.date | datetime.time):
            return value.isoformat()
        if is_a(value, "numpy", "ndarray") or is_a(value, "numpy", "generic"):
            if value.size > self._left:
                raise ValueError("too many values")
            # A long double stays one.
            if type(converted := value.tolist()) is not type(value):
                return self.plain(converted)
        if self._strict:
            raise ValueError("not JSON")
        return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def result_event(bundle: dict[str, Any], is_main: bool) -> Event:
    event: Event = {"type": "result", "is_main_result": is_main}
    for kind, value in Converter(limited=False).plain(bundle).items():
        if kind in FIELDS:
            event[FIELDS[kind]] = value
        else:
            event.setdefault("extra", {})[kind] = value
    return event
