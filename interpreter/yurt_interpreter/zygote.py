"""The process that kernels are forked from. Its standard input brings the server's requests."""

import faulthandler
import gc
import json
import os
import site
import socket
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from .wire import USER_PACKAGES


def main() -> None:
    requests = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    faulthandler.enable()
    add_user_packages()

    from .bash import Bash
    from .channel import Channel
    from .python import Python

    environment = dict(os.environ)
    python = Python()
    while (received := socket.recv_fds(requests, 1 << 16, 3))[0]:
        request, descriptors = json.loads(received[0]), received[1]
        if not request:
            python.warm()
            continue
        # Or a child's collector would write to, and so copy, every page that it shares.
        gc.freeze()
        # Twice, so that the guest's init reaps the kernel.
        if middle := os.fork():
            os.waitpid(middle, 0)
            for descriptor in descriptors:
                os.close(descriptor)
        elif os.fork():
            os._exit(0)
        else:
            try:
                requests.close()
                channel = Channel(become_kernel(descriptors, request["cwd"]))
                channel.serve(python if request["language"] == "python" else Bash(environment), environment)
            except Exception:
                traceback.print_exc()
            finally:
                leave()


def add_user_packages() -> None:
    site.addsitedir(USER_PACKAGES)
    sys.path.remove(USER_PACKAGES)
    sys.path.insert(next((i for i, folder in enumerate(sys.path) if folder.endswith("-packages")), len(sys.path)), USER_PACKAGES)


def become_kernel(descriptors: list[int], cwd: str) -> socket.socket:
    channel, stdout, stderr = descriptors
    os.setsid()
    for pipe, target in ((stdout, 1), (stderr, 2)):
        os.dup2(pipe, target)
        os.close(pipe)
    os.set_inheritable(channel, False)
    # When memory runs out, the server must be left to say so.
    Path("/proc/self/oom_score_adj").write_text("500")
    os.chdir("/")
    # A cell may have removed it.
    with suppress(OSError):
        os.makedirs(cwd, exist_ok=True)
        os.chdir(cwd)
    return socket.socket(fileno=channel)


def leave() -> NoReturn:
    with suppress(Exception):
        sys.stdout.flush()
    os._exit(0)


main()
