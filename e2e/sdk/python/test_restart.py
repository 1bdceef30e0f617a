"""The control plane holds nothing of a command or a watcher."""

import os
import signal
import time

import httpcore
import httpx
import pytest


def answers(sandbox):
    try:
        return sandbox.is_running()
    except httpx.TransportError:
        return False


def test_across_a_kill_of_the_control_plane(shared):
    watch = shared.files.watch_dir("~")
    command = shared.commands.run("touch before; echo ready; read -r name; touch $name; echo $name", background=True, stdin=True, timeout=0)
    assert next(iter(command))[0] == "ready\n"

    os.kill(int(os.environ["CONTROL_PLANE_PID"]), signal.SIGKILL)
    with pytest.raises(httpcore.RemoteProtocolError):
        command.wait()
    while not answers(shared):
        time.sleep(0.1)

    joined = shared.commands.connect(command.pid)
    shared.commands.send_stdin(command.pid, "after\n")
    assert joined.wait().stdout == "after\n"
    created = []
    while "after" not in created:
        created += [event.name for event in watch.get_new_events() if event.type.value == "create"]
    assert created == ["before", "after"]
