import os

from e2b import Sandbox


def test_a_silent_command_finishes():
    sandbox = Sandbox.connect(os.environ["SHARED_SANDBOX"])
    assert sandbox.commands.run("sleep 130; echo done", timeout=300).stdout == "done\n"
