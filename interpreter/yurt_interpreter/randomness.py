"""Sandboxes from one snapshot start with the same memory, and so with the same generators."""

import os
import random
import sys
from contextlib import suppress
from pathlib import Path


class Randomness:
    def __init__(self) -> None:
        self._machine: str | None = None

    def make_own(self) -> None:
        """Reseeds in a kernel that is new, or is now in another sandbox. Otherwise a cell's own seed holds."""
        machine = self._machine or ""
        with suppress(OSError):
            machine = Path("/etc/machine-id").read_text()
        if machine == self._machine:
            return
        random.seed()
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()
        if ssl := sys.modules.get("ssl"):
            ssl.RAND_add(os.urandom(32), 32)
        # Only at first: after a fork, workers that are already running hold the old key.
        if self._machine is None and (multiprocessing := sys.modules.get("multiprocessing")):
            multiprocessing.current_process().authkey = os.urandom(32)
        self._machine = machine
