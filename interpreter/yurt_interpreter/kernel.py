"""The server's side of a kernel."""

import asyncio
import json
import os
import signal
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from .output import Output
from .wire import BEGUN, DONE, MAX_EVENT_BYTES, line

Send = Callable[[bytes], Awaitable[None]]

# The guest's agent answers here with the variables that a command would get now.
ENVIRONMENT_SOCKET = "/dev/yurt/environment"
# Output waits this long for more, so that a loop of prints is a few lines on the wire.
GATHER_SECONDS = 0.05
INTERRUPT_AGAIN_SECONDS = 5


@dataclass
class Cell:
    code: str
    variables: dict[str, str]


class KernelEnded(Exception):
    """Its arguments are the name and the value of the error that the caller sees."""


def died(when: str) -> KernelEnded:
    return KernelEnded(
        "KernelDied", f"the kernel exited, crashed or ran out of memory {when}; the next call gets a new one, with no variables"
    )


def sandbox_environment() -> dict[str, str]:
    with socket.socket(socket.AF_UNIX) as agent:
        agent.connect(ENVIRONMENT_SOCKET)
        with agent.makefile("rb") as answer:
            return dict(entry.split("=", 1) for entry in json.load(answer))


class Kernel:
    def __init__(self, channel: socket.socket, output: Output) -> None:
        self._output = output
        self._ended: KernelEnded | None = None
        self._pid = 0
        self._busy = self._begun = False
        # One at a time, so that a slow client holds the kernel back.
        self._events: asyncio.Queue[bytes] = asyncio.Queue(1)
        self._ready = asyncio.Event()
        self._reading = asyncio.create_task(self._read(channel))

    async def _read(self, channel: socket.socket) -> None:
        reader, self._writer = await asyncio.open_unix_connection(sock=channel, limit=MAX_EVENT_BYTES)
        try:
            self._pid = int(await reader.readline())
            self._ready.set()
            while not self._ended and (event := await reader.readline()).endswith(b"\n"):
                # A thread may display something between cells.
                if self._busy:
                    await self._events.put(event)
                    self._output.stirred.set()
        except (ValueError, ConnectionError):
            pass
        finally:
            self._signal(signal.SIGKILL)
            self._pid, self._ended = 0, self._ended or died("during this call" if self._busy else "before this call, which was not run")
            self._writer.close()
            self._ready.set()
            self._output.stirred.set()
            if not self._busy:
                self._output.close()

    async def started(self) -> None:
        await self._ready.wait()
        if self._ended:
            raise self._ended

    async def run(self, cell: Cell, send: Send) -> None:
        await self.started()
        request = line({"code": cell.code, "variables": cell.variables, "environment": sandbox_environment()})
        self._busy, self._begun = True, False
        self._output.keep(True)
        self._writer.write(request)
        await self._relay(send)

    async def _relay(self, send: Send) -> None:
        while self._busy:
            self._output.stirred.clear()
            event = b"" if self._events.empty() else self._events.get_nowait()
            ended = self._ended if not event and self._reading.done() else None
            if event == BEGUN:
                self._begun = True
                continue
            # What was printed before an event is in the pipes by now, and goes first.
            printed = self._output.take()
            if event == DONE or ended:
                self._busy, event = False, b""
                self._output.keep(False)
                if self._reading.done():
                    self._output.close()
            if printed or event:
                await send(printed + event)
            if ended:
                raise ended
            if self._busy and not event:
                await self._output.stirred.wait()
                await self._gather()

    async def _gather(self) -> None:
        deadline = asyncio.get_running_loop().time() + GATHER_SECONDS
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                while self._events.empty() and not self._output.full() and not self._reading.done():
                    self._output.stirred.clear()
                    await self._output.stirred.wait()

    async def interrupt(self) -> None:
        """Returns once the cell that was abandoned has ended."""

        async def discard(_: bytes) -> None:
            pass

        draining = asyncio.create_task(self._relay(discard))
        while not draining.done():
            if self._begun and self._busy:
                self._signal(signal.SIGINT)
            await asyncio.wait([draining], timeout=INTERRUPT_AGAIN_SECONDS if self._begun else GATHER_SECONDS)
        # If the kernel has died, the next cell is told.
        draining.exception()

    def kill(self, reason: KernelEnded) -> None:
        self._ended = self._ended or reason
        self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> None:
        if self._pid:
            with suppress(ProcessLookupError):
                os.killpg(self._pid, number)
