"""Cells of Python, run by IPython."""

import importlib
import io
import os
import sys
import time
from collections.abc import Coroutine, Mapping
from typing import Any

from IPython.core.async_helpers import get_asyncio_loop
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from .channel import Channel
from .randomness import Randomness
from .results import Formats, result_event
from .wire import Event, error_event

REHEARSAL = """
import matplotlib.pyplot as plt, pandas as pd, PIL.Image
table = pd.DataFrame({"name": ["a", "b"], "value": [1.5, 2]})
display(table)
plt.plot(table["value"], label="value")
plt.legend()
plt.show()
"""


class LastValue(DisplayHook):
    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, bundle: dict[str, Any], metadata: object = None) -> None:
        self.shell.emit(result_event(bundle, is_main=True))


class Displays(DisplayPublisher):
    def publish(self, data: dict[str, Any], *_: object, **__: object) -> None:
        self.shell.emit(result_event(data, is_main=False))

    def clear_output(self, wait: bool = False) -> None:
        pass


class Shell(InteractiveShell):
    channel: Channel | None = None
    # `!command` inherits the kernel's pipes, and needs no terminal.
    system = InteractiveShell.system_raw
    # IPython's own `exit` takes no status.
    exiter = sys.exit

    def emit(self, event: Event) -> None:
        if self.channel:
            self.channel.emit(event)

    def init_display_formatter(self) -> None:
        self.display_formatter = Formats(parent=self)
        self.configurables.append(self.display_formatter)

    def init_virtualenv(self) -> None:
        pass

    def enable_gui(self, gui: str | None = None) -> None:
        """`%matplotlib inline` calls this."""

    def _showtraceback(self, kind: type[BaseException], error: BaseException, traceback: list[str]) -> None:
        try:
            value = str(error)
        except Exception:
            value = "<its __str__ failed>"
        self.emit(error_event(kind.__name__, value, "\n".join(traceback)))

    def show_usage_error(self, error: Exception) -> None:
        self.emit(error_event("UsageError", str(error)))


def run_awaiting(cell: Coroutine[Any, Any, object]) -> object:
    """Runs a cell that has a top-level await."""
    loop = get_asyncio_loop()
    task = loop.create_task(cell)
    try:
        return loop.run_until_complete(task)
    except KeyboardInterrupt:
        # Or the rest of it would run during the next such cell.
        task.cancel()
        return loop.run_until_complete(task)


class Python:
    def __init__(self) -> None:
        for stream in (sys.stdout, sys.stderr):
            assert isinstance(stream, io.TextIOWrapper)
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
        config = Config()
        # Its history is a database with a thread, and neither survives a fork.
        config.HistoryManager.enabled = False
        # Tracebacks are read by programs and models. Showing each library frame's source also takes seconds.
        config.InteractiveShell.colors, config.InteractiveShell.xmode = "NoColor", "Plain"
        self._shell = Shell.instance(
            config=config, displayhook_class=LastValue, display_pub_class=Displays, separate_out="", separate_out2=""
        )
        self._shell.loop_runner = run_awaiting
        self._randomness = Randomness()
        os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"
        sys.path.insert(0, "")

    def warm(self) -> None:
        self._shell.run_cell(REHEARSAL).raise_error()
        self._shell.reset()

    def set_environment(self, changes: Mapping[str, str | None]) -> None:
        for name, value in changes.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        if "TZ" in changes:
            time.tzset()

    def run(self, code: str, variables: dict[str, str], channel: Channel) -> None:
        channel.begin()
        self._randomness.make_own()
        importlib.invalidate_caches()
        before = {name: os.environ.get(name) for name in variables}
        self.set_environment(variables)
        sys.path[1:1] = [folder for folder in os.environ.get("PYTHONPATH", "").split(":") if folder not in sys.path]
        self._shell.channel = channel
        channel.emit({"type": "number_of_executions", "execution_count": self._shell.execution_count})
        try:
            try:
                channel.interruptible = True
                if not channel.interrupted:
                    self._shell.run_cell(code, store_history=True)
            finally:
                channel.interruptible = False
        except KeyboardInterrupt:
            # It came while IPython's own code ran.
            pass
        self.set_environment(before)
