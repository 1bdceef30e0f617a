"""The guest's agent runs this when the port is first called, and again if it has ended."""

import os
import socket

from .wire import LOG

PORT = 49999


def main() -> None:
    # Before the slow imports, so that the agent's call waits in the queue.
    listener = socket.create_server(("127.0.0.1", PORT), backlog=1024)
    listener.setblocking(False)
    try:
        log = os.open(LOG, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o644)
    except OSError:
        # The disk may be full, and a cell is one way to empty it.
        log = os.open(os.devnull, os.O_WRONLY)
    os.dup2(log, 1)
    os.dup2(log, 2)
    # The process is root in the group "user", so that account can change what a cell makes.
    os.umask(0o002)

    import asyncio

    from .server import serve

    asyncio.run(serve(listener))


main()
