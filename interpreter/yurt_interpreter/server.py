"""The HTTP routes."""

import asyncio
import json
import os
import socket
from contextlib import suppress
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.iostream import StreamClosedError
from tornado.web import Application, RequestHandler

from .contexts import HOME, Contexts, Refusal
from .kernel import Cell

MAX_BODY_BYTES = 64 << 20
# Keeps proxies, and Node's fetch, from giving up on a silent cell.
KEEPALIVE_SECONDS = 20


class Route(RequestHandler):
    def initialize(self, contexts: Contexts) -> None:
        self.contexts = contexts

    def fields(self, *known: str) -> dict[str, Any]:
        """The body's fields that are not null."""
        # A page in a browser inside the sandbox cannot send this type unasked.
        if not self.request.headers.get("Content-Type", "").startswith("application/json"):
            raise Refusal(415, "the Content-Type must be application/json")
        try:
            body = json.loads(self.request.body or "{}")
        except ValueError as error:
            raise Refusal(400, f"the body is not JSON: {error}") from None
        if not isinstance(body, dict):
            raise Refusal(400, "the body must be a JSON object")
        given = {name: value for name, value in body.items() if value is not None}
        for name, value in given.items():
            if name not in known:
                raise Refusal(400, f"the field {name!r:.80} is not supported")
            if name == "env_vars":
                check_variables(value)
            elif not isinstance(value, str):
                raise Refusal(400, f"{name} must be a string")
        return given

    def answer(self, value: object) -> None:
        self.set_header("Content-Type", "application/json")
        self.write(json.dumps(value))

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details["exc_info"][1] if "exc_info" in details else self._reason
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.write(str(error))


def check_variables(variables: object) -> None:
    if not isinstance(variables, dict):
        raise Refusal(400, "env_vars must be an object")
    for name, value in variables.items():
        if not name or "=" in name or not isinstance(value, str) or any(c == "\0" or "\ud800" <= c <= "\udfff" for c in name + value):
            raise Refusal(400, f"{name!r:.80} cannot be set as an environment variable: it needs a name without '=', and text without NUL")


class Execute(Route):
    def initialize(self, contexts: Contexts) -> None:
        super().initialize(contexts)
        self.running: asyncio.Task[None] | None = None
        self.abandoned = False
        self.flushing = asyncio.Lock()

    async def post(self) -> None:
        fields = self.fields("code", "context_id", "language", "env_vars")
        if "code" not in fields:
            raise Refusal(400, "code is missing")
        if fields.get("context_id") and fields.get("language"):
            raise Refusal(400, "give context_id or language, not both")
        context = self.contexts.find(fields["context_id"]) if fields.get("context_id") else self.contexts.default(fields.get("language"))
        cell = Cell(fields["code"], fields.get("env_vars", {}))
        for name in cell.variables:
            if context.language == "bash" and not (name.isascii() and name.isidentifier()):
                raise Refusal(400, f"{name!r:.80} cannot be the name of a variable in bash")
        self.set_header("Content-Type", "application/x-ndjson")
        if self.abandoned:
            return
        self.running = asyncio.create_task(context.execute(cell, self.send))
        # The SDKs time the wait for headers apart from the cell.
        await self.send(b"")
        while not (await asyncio.wait([self.running], timeout=KEEPALIVE_SECONDS))[0]:
            await self.send(b'{"type": "keepalive"}\n')
        if not self.running.cancelled():
            self.running.result()
            self.write(b'{"type": "end_of_execution"}\n')

    async def send(self, lines: bytes) -> None:
        with suppress(StreamClosedError):
            self.write(lines)
            # Tornado keeps only the latest flush's future, so a cell and its keepalives take turns.
            async with self.flushing:
                await self.flush()

    def on_connection_close(self) -> None:
        self.abandoned = True
        if self.running:
            self.running.cancel()


class AllContexts(Route):
    def get(self) -> None:
        self.answer([context.describe() for context in self.contexts.all()])

    def post(self) -> None:
        fields = self.fields("language", "cwd")
        self.answer(self.contexts.create(fields.get("language"), os.path.join(HOME, fields.get("cwd") or HOME)).describe())


class OneContext(Route):
    def delete(self, context_id: str) -> None:
        self.contexts.remove(context_id)


class Restart(Route):
    def post(self, context_id: str) -> None:
        self.contexts.find(context_id).reset("ContextRestarted", "the context was restarted")


class Warm(Route):
    async def post(self) -> None:
        await self.contexts.warm()


class Health(Route):
    def get(self) -> None:
        self.answer("OK")


async def serve(listener: socket.socket) -> None:
    routes = {
        "/execute": Execute,
        "/contexts": AllContexts,
        "/contexts/([^/]+)": OneContext,
        "/contexts/([^/]+)/restart": Restart,
        "/warm": Warm,
        "/health": Health,
    }
    shared = {"contexts": Contexts()}
    application = Application([(path, route, shared) for path, route in routes.items()], log_function=lambda _: None)
    HTTPServer(application, max_body_size=MAX_BODY_BYTES).add_socket(listener)
    await asyncio.Event().wait()
