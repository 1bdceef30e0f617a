"""What becomes of commands and watchers when their sandbox is paused, forked or killed."""

import pytest
from e2b import Sandbox, TimeoutException
from e2b.exceptions import SandboxNotRunningException


def test_across_a_pause_a_fork_and_a_kill():
    with Sandbox.create(timeout=1800) as sandbox:
        command = sandbox.commands.run("cat", background=True, stdin=True, timeout=0)
        watch = sandbox.files.watch_dir("~")
        sandbox.files.write("before", "")

        sandbox.pause()
        for call in (command.wait, sandbox.commands.list, lambda: sandbox.files.read("before")):
            with pytest.raises(SandboxNotRunningException, match="it is paused"):
                call()
        assert not sandbox.is_running()

        sandbox.connect(timeout=1800)
        assert sandbox.is_running()
        events = []
        while not events:
            events = watch.get_new_events()
        assert (events[0].name, events[0].type.value) == ("before", "create")

        [fork] = sandbox.fork(timeout=1800)
        with fork:
            assert fork.commands.run("echo -n $E2B_SANDBOX_ID").stdout == fork.sandbox_id != sandbox.sandbox_id
            copy = fork.commands.connect(command.pid, timeout=0)
            fork.commands.send_stdin(command.pid, "forked")
            with pytest.raises(TimeoutException, match="sandbox was killed or reached its end of life"):
                copy.wait(on_stdout=lambda text: text == "forked" and fork.kill())
            assert not fork.is_running()
