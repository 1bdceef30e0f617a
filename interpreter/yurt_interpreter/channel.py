"""A kernel's side of its socket to the server."""

import json
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from typing import Protocol

from .wire import BEGUN, DONE, MAX_EVENT_BYTES, Event, error_event, line


class Language(Protocol):
    def set_environment(self, changes: dict[str, str | None]) -> None:
        """Applies what has changed among the sandbox's own variables. None removes one."""

    def run(self, code: str, variables: dict[str, str], channel: "Channel") -> None:
        """Runs a cell, with variables that last only as long as it does. It calls the channel's begin."""


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._pid = os.getpid()
        self._sending = threading.RLock()
        self._deferred = False
        self._main_is_sending = False
        # Whether SIGINT raises KeyboardInterrupt. If not, it is remembered until the cell ends.
        self.interruptible = False
        self.interrupted = False
        # The server knows that a kernel has died by its socket closing, so no child may hold that open.
        os.register_at_fork(after_in_child=self._disown)

    def _disown(self) -> None:
        with suppress(OSError):
            os.close(self._connection.detach())

    def serve(self, language: Language, environment: dict[str, str]) -> None:
        """Runs cells until the server goes away. environment is the sandbox's, as the kernel has it now."""
        self._write(b"%d\n" % self._pid)
        for text in self._connection.makefile("rb"):
            request = json.loads(text)
            before, environment = environment, request["environment"]
            language.set_environment(
                {name: environment.get(name) for name in before | environment if before.get(name) != environment.get(name)}
            )
            # Anew for each cell, since the last may have set a handler of its own.
            signal.signal(signal.SIGINT, self._on_interrupt)
            self.interrupted = False
            language.run(request["code"], request["variables"], self)
            if os.getpid() != self._pid:
                return
            self._write(DONE)

    def begin(self) -> None:
        """Lets the server send SIGINT, to the kernel and its children."""
        self._write(BEGUN)

    def emit(self, event: Event) -> None:
        encoded = line(event)
        if len(encoded) > MAX_EVENT_BYTES:
            encoded = line(error_event("ResultTooLarge", f"a result is over {MAX_EVENT_BYTES >> 20} MiB; write it to a file instead"))
        self._write(encoded)

    def _write(self, data: bytes) -> None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        if os.getpid() != self._pid:
            return
        on_main = threading.current_thread() is threading.main_thread()
        # An interrupt must not leave half a line.
        self._main_is_sending |= on_main
        with self._sending:
            self._connection.sendall(data)
        if on_main:
            self._main_is_sending = False
            if self._deferred:
                self._deferred = False
                raise KeyboardInterrupt

    def _on_interrupt(self, *_: object) -> None:
        self.interrupted = True
        if self.interruptible and self._main_is_sending:
            self._deferred = True
        elif self.interruptible:
            raise KeyboardInterrupt
