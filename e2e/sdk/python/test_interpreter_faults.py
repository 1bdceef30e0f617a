from concurrent.futures import ThreadPoolExecutor
from threading import Event

import httpx
import pytest
from e2b import SandboxException, Template, TimeoutException
from e2b_code_interpreter import Sandbox
from test_interpreter import PATIENCE, attempt, box, printed, run  # noqa: F401

# ruff: noqa: F811 - the fixture is imported

WHEEL = """
import zipfile
with zipfile.ZipFile("/tmp/fresh-1-py3-none-any.whl", "w") as wheel:
    wheel.writestr("fresh.py", "answer = 42")
    wheel.writestr("fresh-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: fresh\\nVersion: 1")
    wheel.writestr("fresh-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
    wheel.writestr("fresh-1.dist-info/RECORD", "")
"""


def test_a_template_built_on_it_needs_no_start_command():
    with Sandbox.create("analyst") as sandbox:
        assert printed(sandbox, "import os; print(os.environ['TEAM'])") == "data\n"


def test_a_template_that_an_sdk_builds_on_it(tmp_path):
    (tmp_path / "pack.py").write_text(WHEEL)
    template = Template(file_context_path=tmp_path).from_template("code-interpreter-v1").copy("pack.py", "/tmp/").run_cmd("python /tmp/pack.py")
    Template.build(template.pip_install("--no-index /tmp/fresh-1-py3-none-any.whl"), "cooked", cpu_count=1)
    try:
        with Sandbox.create("cooked") as sandbox:
            assert run(sandbox, "import fresh; fresh.answer").text == "42"
    finally:
        Template.delete("cooked")


def test_running_out_of_memory_ends_only_the_kernel(box):
    assert attempt(box, "hoard = [b'x' * (64 << 20) for _ in range(100)]").error.name == "KernelDied"
    assert run(box, "6 * 7").text == "42"


def test_a_result_that_is_too_large(box):
    assert attempt(box, "display({'text/plain': 'x' * (65 << 20)}, raw=True)").error.name == "ResultTooLarge"


def test_the_limit_on_contexts(box):
    contexts = [box.create_code_context() for _ in range(64 - len(box.list_code_contexts()))]
    with pytest.raises(SandboxException, match="429.*64 contexts"):
        box.create_code_context()
    for context in contexts:
        box.remove_code_context(context)


def test_a_package_that_a_command_installs(box):
    run(box, WHEEL)
    box.commands.run("pip install --no-index /tmp/fresh-1-py3-none-any.whl", timeout=300)
    assert run(box, "import fresh; fresh.answer").text == "42"


def test_a_running_cell_is_interrupted_in_a_fork_and_by_a_pause(box):
    begun = Event()
    with ThreadPoolExecutor() as pool:
        stuck = pool.submit(attempt, box, "kept = 7; print(); import time; time.sleep(1000)", on_stdout=lambda _: begun.set())
        assert begun.wait(PATIENCE)
        with box.fork()[0] as child:
            assert run(child, "kept").text == "7"
        assert not stuck.done()
        box.pause()
        with pytest.raises((TimeoutException, httpx.TransportError)):
            stuck.result()
    box.connect(timeout=1800)
    assert run(box, "kept").text == "7"


def test_a_bash_cell_that_heeds_no_interrupt_loses_its_shell(box):
    run(box, "lost=1; trap '' INT", language="bash")
    with pytest.raises(TimeoutException):
        box.run_code("sleep 1000", language="bash", timeout=5)
    assert printed(box, "echo ${lost-new}", language="bash") == "new\n"


def test_a_silent_cell(box):
    assert run(box, "import time; time.sleep(65); 'awake'").text == "awake"


@pytest.mark.parametrize("crash", ["first", "second"])
def test_the_server_comes_back_after_a_crash(box, crash):
    with pytest.raises(httpx.TransportError):
        attempt(box, "lost = 1\n!kill -9 $(pgrep -f 'yurt_interpreter$'); sleep 1000")
    # Until it is gone, its port still accepts.
    box.commands.run("pidwait -f 'yurt_interpreter$' || true")
    assert printed(box, "import os; print('lost' in dir(), os.environ['GREETING'])") == "False hello €\n"


def test_the_server_comes_back_after_a_boot(box):
    run(box, "lost = 1")
    box.pause(mode="filesystem")
    box.connect(timeout=1800)
    assert printed(box, "print('lost' in dir())") == "False\n"
