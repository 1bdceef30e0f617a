import asyncio
import base64
import os
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import httpx
import pytest
from e2b import NotFoundException, SandboxException, TimeoutException
from e2b_code_interpreter import AsyncSandbox, Sandbox

# The guest is emulated, on a machine that may be busy.
PATIENCE = 300
DRAW = """
import multiprocessing, random, ssl, numpy
[random.random(), numpy.random.rand(), ssl.RAND_bytes(8).hex(), multiprocessing.current_process().authkey.hex()]
"""


@pytest.fixture(scope="module")
def box():
    with Sandbox.create(timeout=1800, envs={"GREETING": "hello €"}) as sandbox:
        yield sandbox


def attempt(box, code, **options):
    return box.run_code(code, timeout=PATIENCE, **options)


def run(box, code, **options):
    execution = attempt(box, code, **options)
    assert execution.error is None, execution.error
    return execution


def printed(box, code, **options):
    return "".join(run(box, code, **options).logs.stdout)


def post(box, path, send=httpx.request, **request):
    routing = {"E2b-Sandbox-Id": box.sandbox_id, "E2b-Sandbox-Port": "49999"}
    headers = routing | request.pop("headers", {"X-Access-Token": box._envd_access_token})
    return send("POST", os.environ["E2B_SANDBOX_URL"] + path, headers=headers, timeout=PATIENCE, **request)


def test_sandboxes_start_warm_with_generators_of_their_own(box):
    first = run(box, "import sys; [name in sys.modules for name in ('pandas', 'matplotlib.pyplot')] + ['table' in dir()]")
    assert (first.results[0].json, first.execution_count) == ([True, True, False], 1)
    with Sandbox.create() as other:
        ours, theirs = (run(sandbox, DRAW).results[0].json for sandbox in (box, other))
    assert len({*ours, *theirs}) == 8
    run(box, "random.seed(1)")
    assert run(box, "random.random()").text == "0.13436424411240122"


def test_state_output_and_ipython(box):
    before = run(box, "x = 20")
    after = run(box, "x += 1; x * 2")
    assert (before.results, after.text, after.execution_count) == ([], "42", before.execution_count + 1)
    assert run(box, "import asyncio; await asyncio.sleep(0, 'awaited')").text == "awaited"
    assert printed(box, "print('€\\u2028' * 100_000)") == "€\u2028" * 100_000 + "\n"
    logs = run(box, "import os; os.write(2, b'bad \\xff')\n!pwd").logs
    assert ("".join(logs.stdout), "".join(logs.stderr)) == ("/home/user\n", "bad \ufffd")


def test_errors(box):
    execution = attempt(box, "def divide():\n    return 1 / 0\nprint('before')\ndivide()")
    assert (execution.error.name, execution.error.value) == ("ZeroDivisionError", "division by zero")
    assert "return 1 / 0" in execution.error.traceback and "\x1b" not in execution.error.traceback
    assert "".join(execution.logs.stdout) == "before\n"
    for code, name in {"1 +": "SyntaxError", "input()": "EOFError", "exit(3)": "SystemExit", "%nothing": "UsageError"}.items():
        assert attempt(box, code).error.name == name
    assert run(box, "divide.__name__").text == "divide"


def test_tables(box):
    table = run(box, "import pandas as pd; pd.DataFrame({'n': [1.5, None], 'day': pd.to_datetime(['2024-02-29', None])})").results[0]
    assert table.data == {"n": [1.5, None], "day": ["2024-02-29T00:00:00", None]}
    assert "<table" in table.html and "2024-02-29" in table.text
    long = run(box, "pd.DataFrame({'text': ['x' * 100_000] * 700})").results[0]
    assert long.data is None and "700 rows" in long.text


def test_a_cell_shares_files_with_the_sdk_and_commands(box):
    box.files.write("in.csv", "n\n1\n2\n")
    run(box, "import pandas as pd; (pd.read_csv('in.csv') * 2).to_csv('out.csv', index=False)")
    box.commands.run("echo 6 >> out.csv")
    assert box.files.read("out.csv") == "n\n2\n4\n6\n"


def test_linear_algebra(box):
    assert run(box, "import numpy as np; np.linalg.inv(np.eye(50) @ np.eye(50) / 2).sum()").text == "100.0"


def test_charts(box):
    code = """
    import matplotlib.pyplot as plt
    figure, axes = plt.subplots(1, 5, figsize=(4, 1))
    for each in axes:
        each.axis("off")
    axes[0].plot([1, 2], [3, 4], label="rising")
    axes[0].set_xlabel("Time (s)")
    axes[1].scatter([1], [2])
    axes[2].bar(["a", "b"], [5, 6])
    axes[3].pie([1, 3], labels=["few", "many"])
    axes[4].boxplot([1, 2, 3, 4, 100])
    plt.show()
    """
    (figure,) = run(box, code).results
    assert base64.b64decode(figure.png).startswith(b"\x89PNG")
    line, scatter, bar, pie, whiskers = figure.chart.elements
    assert (line.type, line.x_unit, line.elements[0].label, line.elements[0].points) == ("line", "s", "rising", [(1, 3), (2, 4)])
    assert (scatter.type, scatter.elements[0].points) == ("scatter", [(1, 2)])
    assert [(each.label, each.value) for each in bar.elements] == [("a", 5), ("b", 6)]
    assert [(each.label, each.angle) for each in pie.elements] == [("few", 90), ("many", 270)]
    assert [(each.min, each.median, each.max, each.outliers) for each in whiskers.elements] == [(1, 3, 4, [100])]


@pytest.mark.parametrize(("language", "code"), [("python", "import os; print(os.environ['GREETING'])"), ("bash", 'echo "$GREETING"')])
def test_variables_of_the_sandbox_and_of_a_call(box, language, code):
    awkward = "'\"$(exit) `x`\\\n{y}"
    assert printed(box, code, language=language, envs={"GREETING": awkward}) == awkward + "\n"
    assert printed(box, code, language=language) == "hello €\n"


def test_bash(box):
    run(box, "cd /tmp; kept=1; PROMPT_COMMAND=true", language="bash")
    execution = attempt(box, "echo $PWD $kept; echo warning >&2; (exit 3)", language="bash")
    assert ("".join(execution.logs.stdout), "".join(execution.logs.stderr)) == ("/tmp 1\n", "warning\n")
    assert (execution.error.name, execution.error.value) == ("ExitStatus", "3")
    assert attempt(box, "{ sleep 1000; true; } & set -e; (exit 4); echo unreached", language="bash").error.value == "4"
    assert printed(box, "echo $PWD $kept $GREETING", language="bash") == "/home/user hello €\n"


@pytest.mark.parametrize(
    ("language", "before", "endless", "after"),
    [
        ("python", "kept = 7", "while True: pass", "print(kept)"),
        ("python", "import asyncio; kept, go = 7, asyncio.Event()", "await go.wait(); kept = 8", "go.set(); await asyncio.sleep(0); print(kept)"),
        ("bash", "kept=7", "sleep 1000; sleep 1000", "echo $kept"),
    ],
    ids=["loop", "await", "bash"],
)
def test_a_timeout_interrupts_and_keeps_the_state(box, language, before, endless, after):
    run(box, before, language=language)
    with pytest.raises(TimeoutException):
        box.run_code(endless, language=language, timeout=1)
    assert printed(box, after, language=language) == "7\n"


def test_a_bash_cell_that_is_abandoned_as_the_shell_reads_its_variables(box):
    run(box, "kept=8", language="bash")
    cell = {"code": "while :; do :; done", "language": "bash", "env_vars": {"TEXT": "x" * 30_000 + "\nkept=lost\n"}}
    with post(box, "/execute", httpx.stream, json=cell) as answer:
        assert any("number_of_executions" in line for line in answer.iter_lines())
    assert printed(box, "echo $kept", language="bash") == "8\n"


def test_contexts(box):
    run(box, "ours = 1")
    context = box.create_code_context(cwd="/tmp")
    assert context in box.list_code_contexts()
    assert printed(box, "import os; theirs = 1; print(os.getcwd(), 'ours' in dir())", context=context) == "/tmp False\n"

    begun = Event()
    with ThreadPoolExecutor() as pool:
        stuck = pool.submit(attempt, box, "print('begun'); import time; time.sleep(1000)", context=context, on_stdout=lambda _: begun.set())
        assert begun.wait(PATIENCE)
        assert run(box, "ours").text == "1"
        box.restart_code_context(context)
        assert stuck.result().error.name == "ContextRestarted"
    assert run(box, "'theirs' in dir()", context=context).text == "False"

    assert attempt(box, "import os; os._exit(1)", context=context).error.name == "KernelDied"
    assert run(box, "6 * 7", context=context).text == "42"

    box.remove_code_context(context)
    assert context not in box.list_code_contexts()
    with pytest.raises(NotFoundException, match=context.id):
        attempt(box, "1", context=context)


def test_refusals_name_their_cause(box):
    for language in ("javascript", "ts", "r", "java"):
        with pytest.raises(SandboxException, match=f"400.*'{language}' is not supported"):
            attempt(box, "1", language=language)
    with pytest.raises(SandboxException, match="400.*/missing"):
        box.create_code_context(cwd="/missing")
    with pytest.raises(SandboxException, match="400.*A=B"):
        attempt(box, "1", envs={"A=B": "c"})
    for cause, body in {"'stdin'": {"code": "1", "stdin": "x"}, "code is missing": {}, "code must be": {"code": 1}, "object": []}.items():
        answer = post(box, "/execute", json=body)
        assert answer.status_code == 400 and cause in answer.text


def test_the_port_needs_a_token(box):
    for headers in ({}, {"X-Access-Token": box._envd_access_token + "0"}, {"E2B-Traffic-Access-Token": box.traffic_access_token}):
        assert post(box, "/execute", json={"code": "let_in = True"}, headers=headers).status_code == 403
    assert run(box, "'let_in' in dir()").text == "False"


def test_async(box):
    async def main():
        sandbox = await AsyncSandbox.connect(box.sandbox_id)
        runs = await asyncio.gather(*(sandbox.run_code(f"print({n})", timeout=PATIENCE) for n in range(4)))
        assert ["".join(each.logs.stdout) for each in runs] == ["0\n", "1\n", "2\n", "3\n"]

    asyncio.run(main())


def test_variables_survive_a_pause_and_a_fork(box):
    run(box, "answer = 42" + DRAW)
    box.pause()
    with pytest.raises(TimeoutException, match="not found"):
        attempt(box, "answer")
    box.connect(timeout=1800)
    with box.fork()[0] as child:
        assert run(child, "answer += 1; answer").text == "43"
        ours, theirs = (run(sandbox, DRAW).results[0].json[:3] for sandbox in (box, child))
    assert run(box, "answer").text == "42"
    assert len({*ours, *theirs}) == 6
