"""Cells of bash, run by one shell that keeps its variables and folder until it exits."""

import os
import shlex
import signal
import subprocess
import threading
from collections.abc import Mapping
from contextlib import suppress

from .channel import Channel
from .wire import error_event

# Bash itself can spin for ever, if SIGINT comes just as it starts to wait for a child.
MAX_INTERRUPTS = 3


class Bash:
    def __init__(self, environment: dict[str, str]) -> None:
        self._environment = dict(environment)
        self._script, self._stderr = os.memfd_create("cell"), os.dup(2)
        self._count = self._interrupts = 0
        self._start()

    def _start(self) -> None:
        statuses, report = os.pipe()
        # Only an interactive shell abandons a command on SIGINT and lives on. Its own stderr has the prompts.
        self._shell = subprocess.Popen(
            ["bash", "--norc", "--noprofile", "--noediting", "+o", "history", "+H", "-i"],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=(report, self._stderr),
            env=self._environment,
        )
        threading.Thread(target=report_exit, args=(self._shell, report), daemon=True).start()
        self._statuses = open(statuses)  # noqa: SIM115 - as long-lived as the shell
        self._source = f"builtin source /proc/{os.getpid()}/fd/{self._script} </dev/null 2>&{self._stderr} {report}>&-"
        self._begin = f'builtin echo "$_yurt_cell begun" >&{report}'
        # A cell that assigns to PROMPT_COMMAND, as a .bashrc may, changes only element 0.
        self._setup = f"""set +m; unset HISTFILE; PROMPT_COMMAND[99]='{{ builtin echo "$_yurt_cell $?" >&{report}; }} 2>/dev/null'\n"""

    def set_environment(self, changes: Mapping[str, str | None]) -> None:
        self._environment = {name: value for name, value in {**self._environment, **changes}.items() if value is not None}
        for name, value in changes.items():
            if name.isascii() and name.isidentifier():
                self._setup += f"unset {name}\n" if value is None else f"export {name}={shlex.quote(value)}\n"

    def run(self, code: str, variables: dict[str, str], channel: Channel) -> None:
        self._count, self._interrupts = self._count + 1, 0
        signal.signal(signal.SIGINT, self._on_interrupt)
        channel.emit({"type": "number_of_executions", "execution_count": self._count})
        os.ftruncate(self._script, 0)
        os.pwrite(self._script, code.encode(errors="replace"), 0)
        assignments = "".join(f"{name}={shlex.quote(value)} " for name, value in variables.items())
        assert self._shell.stdin
        with suppress(BrokenPipeError):
            self._shell.stdin.write(f"{self._setup}_yurt_cell={self._count}; {self._begin}; {assignments}{self._source}\n".encode())
            self._shell.stdin.flush()
        self._setup = ""
        if (status := self._await_status(channel)) != "0":
            channel.emit(error_event("ExitStatus", status))

    def _on_interrupt(self, *_: object) -> None:
        self._interrupts += 1
        if self._interrupts == MAX_INTERRUPTS:
            self._shell.kill()

    def _await_status(self, channel: Channel) -> str:
        while True:
            cell, _, status = self._statuses.readline().rstrip().partition(" ")
            if cell == "exit":
                # `exit`, or `set -e`, ended the shell.
                self._statuses.close()
                self._start()
                return status
            if cell == str(self._count):
                if status != "begun":
                    return status
                # Not before: a shell that is interrupted as it reads a line runs the rest of it, quoted or not.
                channel.begin()


def report_exit(shell: subprocess.Popen[bytes], report: int) -> None:
    """The pipe's closing would not tell, since a subshell in the background keeps it open."""
    with open(report, "w") as statuses:
        statuses.write(f"exit {shell.wait()}\n")
