"""A kernel's standard output and error. They are pipes, so C libraries and child processes are heard too."""

import asyncio
import codecs
import os
import time
from contextlib import suppress

from .wire import line

# With this much unsent, the pipes are left to fill, and the cell waits.
MAX_PENDING_BYTES = 1 << 20


class Output:
    def __init__(self, stdout: int, stderr: int) -> None:
        self.stirred = asyncio.Event()
        self._names = {stdout: "stdout", stderr: "stderr"}
        self._pending = {name: bytearray() for name in self._names.values()}
        self._decoders = {name: codecs.getincrementaldecoder("utf-8")("replace") for name in self._pending}
        self._keeping = False
        self._watched: set[int] = set()
        for pipe in self._names:
            os.set_blocking(pipe, False)
        self._watch()

    def keep(self, keeping: bool) -> None:
        """Between cells, what threads and background processes print is dropped, so that they never block."""
        self._keeping = keeping
        for name, pending in self._pending.items():
            pending.clear()
            self._decoders[name].reset()
        self._watch()

    def full(self) -> bool:
        return sum(map(len, self._pending.values())) >= MAX_PENDING_BYTES

    def take(self) -> bytes:
        """Events for all that has been written so far."""
        for pipe in list(self._names):
            self._read(pipe)
        events = b""
        for name, pending in self._pending.items():
            if text := self._decoders[name].decode(pending):
                events += line({"type": name, "text": text, "timestamp": time.time_ns()})
            pending.clear()
        self._watch()
        return events

    def close(self) -> None:
        for pipe in list(self._names):
            self._close(pipe)

    def _watch(self) -> None:
        for pipe in self._names.keys() - self._watched:
            self._watched.add(pipe)
            asyncio.get_running_loop().add_reader(pipe, self._read, pipe)

    def _unwatch(self, pipe: int) -> None:
        self._watched.discard(pipe)
        asyncio.get_running_loop().remove_reader(pipe)

    def _close(self, pipe: int) -> None:
        self._unwatch(pipe)
        del self._names[pipe]
        os.close(pipe)

    def _read(self, pipe: int) -> None:
        with suppress(BlockingIOError):
            if not (data := os.read(pipe, MAX_PENDING_BYTES)):
                self._close(pipe)
            elif self._keeping:
                self._pending[self._names[pipe]] += data
                self.stirred.set()
                if self.full():
                    self._unwatch(pipe)
