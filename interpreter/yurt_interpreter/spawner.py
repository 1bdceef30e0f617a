"""The server's side of the zygote."""

import os
import socket
import subprocess
import sys

from .kernel import Kernel
from .output import Output
from .wire import USER_PACKAGES, line

PACKAGE_FOLDERS = ("/usr/lib/python3/dist-packages", "/usr/local/lib/python{}.{}/dist-packages".format(*sys.version_info), USER_PACKAGES)


class Spawner:
    """Has kernels forked from one process that has done their imports, the zygote."""

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self._packages = installed_packages()
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._zygote = subprocess.Popen([sys.executable, "-I", "-m", f"{__package__}.zygote"], stdin=theirs.fileno())

    def _ask(self, request: dict[str, str], descriptors: list[int]) -> None:
        # After an install, the zygote may hold old versions.
        if self._zygote.poll() is not None or self._packages != installed_packages():
            # It ends once it has served what it was sent.
            self._requests.close()
            self._start()
        socket.send_fds(self._requests, [line(request)], descriptors)

    def warm(self) -> None:
        self._ask({}, [])

    def spawn(self, language: str, cwd: str) -> Kernel:
        ours, theirs = socket.socketpair()
        (stdout, their_stdout), (stderr, their_stderr) = os.pipe(), os.pipe()
        with theirs, open(their_stdout, "wb"), open(their_stderr, "wb"):
            self._ask({"language": language, "cwd": cwd}, [theirs.fileno(), their_stdout, their_stderr])
        return Kernel(ours, Output(stdout, stderr))


def installed_packages() -> set[str]:
    return {name for folder in PACKAGE_FOLDERS if os.path.isdir(folder) for name in os.listdir(folder)} - {"__pycache__"}
