"""Contexts: each has a kernel that is started on demand, and a queue of cells."""

import asyncio
import os
import uuid
from pathlib import Path

from tornado.web import HTTPError

from .kernel import Cell, Kernel, KernelEnded, Send
from .spawner import Spawner
from .wire import LOG, error_event, line

HOME = "/home/user"
LANGUAGES = {"python": "python", "python3": "python", "py": "python", "bash": "bash", "sh": "bash"}
MAX_CONTEXTS = 64


class Refusal(HTTPError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(status)
        self.message = message

    def __str__(self) -> str:
        return self.message


class Context:
    def __init__(self, spawner: Spawner, language: str, cwd: str) -> None:
        self.id, self.language, self.cwd = str(uuid.uuid4()), language, cwd
        self.removed = False
        self._spawner = spawner
        self._kernel: Kernel | None = None
        self._turn = asyncio.Lock()
        self._settling: asyncio.Task[None] | None = None

    def describe(self) -> dict[str, str]:
        return {"id": self.id, "language": self.language, "cwd": self.cwd}

    def kernel(self) -> Kernel:
        if self.removed:
            raise KernelEnded("ContextRemoved", "the context was removed")
        if not self._kernel:
            self._kernel = self._spawner.spawn(self.language, self.cwd)
        return self._kernel

    async def execute(self, cell: Cell, send: Send) -> None:
        """Runs a cell after those before it. Cancelling this interrupts the cell, or takes it out of the queue."""
        async with self._turn:
            if self._settling:
                await asyncio.shield(self._settling)
            kernel = None
            try:
                kernel = self.kernel()
                await kernel.run(cell, send)
            except KernelEnded as ended:
                if kernel is self._kernel:
                    self._kernel = None
                await send(line(error_event(*ended.args)))
            except asyncio.CancelledError:
                if kernel:
                    self._settling = asyncio.create_task(kernel.interrupt())
                raise

    def reset(self, name: str, reason: str) -> None:
        """Ends the kernel. A cell that it is running gets this error."""
        if self._kernel:
            self._kernel.kill(KernelEnded(name, reason))
            self._kernel = None


class Contexts:
    def __init__(self) -> None:
        self._spawner = Spawner()
        self._contexts: dict[str, Context] = {}
        self._defaults: dict[str, Context] = {}
        self.default("python")

    def all(self) -> list[Context]:
        return list(self._contexts.values())

    def find(self, context_id: str) -> Context:
        if context_id not in self._contexts:
            raise Refusal(404, f"there is no context {context_id!r:.80}; contexts do not outlive a boot of the sandbox")
        return self._contexts[context_id]

    def default(self, language: str | None) -> Context:
        language = known_language(language)
        if language not in self._defaults or self._defaults[language].removed:
            self._defaults[language] = self._add(language, HOME)
        return self._defaults[language]

    def create(self, language: str | None, cwd: str) -> Context:
        language = known_language(language)
        if not os.path.isdir(cwd):
            raise Refusal(400, f"cwd {cwd!r:.200} is not a folder in the sandbox; create it first")
        if len(self._contexts) >= MAX_CONTEXTS:
            raise Refusal(429, f"the sandbox already has {MAX_CONTEXTS} contexts; remove one")
        return self._add(language, cwd)

    def remove(self, context_id: str) -> None:
        context = self.find(context_id)
        context.removed = True
        context.reset("ContextRemoved", "the context was removed")
        del self._contexts[context_id]

    async def warm(self) -> None:
        """Loads the libraries into every kernel that starts from now on, and starts the default one."""
        self._spawner.warm()
        try:
            await self.default("python").kernel().started()
        except KernelEnded:
            # This VM is about to be thrown away, with its log.
            raise Refusal(500, f"the kernel did not start: {Path(LOG).read_text(errors='replace')[:2000]}") from None

    def _add(self, language: str, cwd: str) -> Context:
        context = Context(self._spawner, language, cwd)
        self._contexts[context.id] = context
        return context


def known_language(name: str | None) -> str:
    language = LANGUAGES.get((name or "python").strip().lower())
    if not language:
        raise Refusal(400, f"the language {name!r:.80} is not supported; the languages are python and bash")
    return language
