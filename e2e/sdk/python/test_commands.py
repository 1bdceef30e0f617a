"""Commands and terminals."""

import asyncio
import hashlib
import os
import time

import pytest
from e2b import (
    AsyncSandbox,
    AuthenticationException,
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    PtySize,
    SandboxException,
    TimeoutException,
)


def test_output_exit_code_and_who_runs_it(shared):
    with pytest.raises(CommandExitException) as failed:
        shared.commands.run('echo $USER $PWD $A $E2B_SANDBOX $E2B_SANDBOX_ID $E2B_TEMPLATE_ID; echo no >&2; cat; exit 3', envs={"A": "a b"})
    assert failed.value.stdout == f"user /home/user a b true {shared.sandbox_id} base\n"
    assert (failed.value.stderr, failed.value.exit_code, failed.value.error) == ("no\n", 3, "exit status 3")
    assert shared.commands.run("echo $UID $PWD", user="root", cwd="~/../tmp").stdout == "0 /tmp\n"
    assert shared.commands.run("id -un; id -gn", user="user:root").stdout == "user\nroot\n"


def test_a_command_that_cannot_start_says_why(shared):
    with pytest.raises(AuthenticationException, match='no user "nobody-here"'):
        shared.commands.run("true", user="nobody-here")
    with pytest.raises(InvalidArgumentException, match="/home/user/missing"):
        shared.commands.run("true", cwd="missing")


def test_no_character_is_split(shared):
    result = shared.commands.run("printf -v s '%1000s'; s=${s// /€}; for i in {1..100}; do printf $s; done | tee /dev/stderr")
    assert result.stdout == "€" * 100_000
    assert result.stderr == "€" * 100_000


def test_list_connect_and_kill(shared):
    line = "echo before; read -r word; echo $word; read -r _"
    started = shared.commands.run(line, background=True, stdin=True, envs={"A": "1"}, cwd="/tmp")
    assert next(iter(started))[0] == "before\n"
    started.disconnect()
    [listed] = [p for p in shared.commands.list() if p.pid == started.pid]
    assert (listed.cmd, listed.args, listed.envs, listed.cwd) == ("/bin/bash", ["-l", "-c", line], {"A": "1"}, "/tmp")

    joined = shared.commands.connect(started.pid)
    shared.commands.send_stdin(started.pid, "after\n")
    with pytest.raises(CommandExitException) as killed:
        joined.wait(on_stdout=lambda _: joined.kill())
    assert (killed.value.stdout, killed.value.exit_code, killed.value.error) == ("after\n", -1, "signal: killed")

    assert started.pid not in [p.pid for p in shared.commands.list()]
    assert not shared.commands.kill(started.pid)
    with pytest.raises(NotFoundException):
        shared.commands.connect(started.pid)


def test_a_time_limit_ends_the_process_even_with_nobody_there(shared):
    left = shared.commands.run("sleep 1000", background=True, timeout=2)
    left.disconnect()
    # With input that never comes, and so with no end but the limit.
    with pytest.raises(TimeoutException):
        shared.commands.run("while echo; do read -rt 0.2; done", stdin=True, timeout=2)
    while shared.commands.list():
        time.sleep(0.1)


def test_long_input_arrives_in_order(shared):
    # Over the limit of any other message.
    text = os.urandom(3_500_000).hex()
    command = shared.commands.run(f"head -c {len(text) + 3} | md5sum", background=True, stdin=True)
    shared.commands.send_stdin(command.pid, text)
    shared.commands.send_stdin(command.pid, "end")
    assert command.wait().stdout.split()[0] == hashlib.md5(f"{text}end".encode()).hexdigest()


@pytest.mark.newest
def test_streamed_input_and_its_end(shared):
    command = shared.commands.run("cat", background=True, stdin=True)
    shared.commands.stream_input(command.pid, (f"{i}," for i in range(20)))
    shared.commands.close_stdin(command.pid)
    assert command.wait().stdout == "".join(f"{i}," for i in range(20))
    with pytest.raises(NotFoundException):
        shared.commands.stream_input(command.pid, ["late"])


def test_input_that_has_nowhere_to_go(shared):
    command = shared.commands.run("exec sleep 1000", background=True)
    with pytest.raises(SandboxException, match="started without stdin"):
        shared.commands.send_stdin(command.pid, "text")
    command.kill()
    # It ends with most of this unread.
    command = shared.commands.run("exec head -c 1", background=True, stdin=True)
    with pytest.raises(NotFoundException):
        shared.commands.send_stdin(command.pid, "x" * 3_000_000)


def test_a_terminal(shared):
    terminal, screen = shared.pty.create(PtySize(rows=24, cols=80)), []
    shared.pty.resize(terminal.pid, PtySize(rows=31, cols=101))
    shared.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    assert terminal.wait(on_pty=screen.append).exit_code == 0
    assert b"31 101" in b"".join(screen)


def test_asynchronously(shared):
    async def use():
        sandbox = await AsyncSandbox.connect(shared.sandbox_id, timeout=1800)
        chunks, changes = [], asyncio.Queue()
        await sandbox.files.make_dir("async")
        watch = await sandbox.files.watch_dir("async", changes.put_nowait)
        await sandbox.files.write("async/a", "€")
        command = await sandbox.commands.run("read -r name; cat $name", background=True, stdin=True, on_stdout=chunks.append)
        await sandbox.commands.send_stdin(command.pid, "async/a\n")
        assert (await command.wait()).stdout == "".join(chunks) == await sandbox.files.read("async/a") == "€"
        assert [((e := await changes.get()).name, e.type.value) for _ in range(2)] == [("a", "create"), ("a", "write")]
        await watch.stop()

    asyncio.run(use())
