import asyncio
import time
import uuid
from datetime import datetime, timedelta, timezone

import httpx
import pytest
from e2b import AsyncSandbox, NotFoundException, Sandbox, SandboxException, SandboxQuery, SandboxState

BOOT_ID = "cat /proc/sys/kernel/random/boot_id"


def await_true(check):
    deadline = time.monotonic() + 120
    while not check():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.2)


def listed(limit=None, **query):
    pages, paginator = [], Sandbox.list(query=SandboxQuery(**query), limit=limit)
    while paginator.has_next:
        pages.append([info.sandbox_id for info in paginator.next_items()])
    return pages


def left(sandbox):
    return (sandbox.get_info().end_at - datetime.now(timezone.utc)).total_seconds()


def test_a_life_from_create_to_kill():
    label = {"a key&%41 é": f"{uuid.uuid4()} +&=%20/€"}
    with Sandbox.create(metadata=label, envs={"GREETING": "hello"}) as first, Sandbox.create(metadata=label, timeout=1000) as second:
        info = first.get_info()
        assert (info.template_id, info.metadata, info.state) == ("base", label, SandboxState.RUNNING)
        assert 200 < left(first) <= 300
        assert first.commands.run("echo $GREETING $USER").stdout == "hello user\n"
        assert listed(metadata=label, limit=1) == [[second.sandbox_id], [first.sandbox_id]]
        assert listed(metadata={**label, "other": "x"}) == [[]]

        end = second.get_info().end_at
        assert Sandbox.connect(second.sandbox_id, timeout=10).is_running()
        assert second.get_info().end_at == end
        second.connect(timeout=2000)
        assert left(second) > 1900

        sleeper = first.commands.run("exec sleep 1000", background=True, timeout=0)
        first.pause()
        assert not first.is_running()
        assert listed(metadata=label, state=[SandboxState.PAUSED]) == [[first.sandbox_id]]

        # Both timeouts run out, and the one that is paused is spared.
        first.set_timeout(1)
        second.set_timeout(2)
        await_true(lambda: listed(metadata=label) == [[first.sandbox_id]])
        assert not second.is_running()
        await_true(lambda: not second.kill())
        with pytest.raises(NotFoundException):
            Sandbox.connect(second.sandbox_id)

        assert [process.pid for process in Sandbox.connect(first.sandbox_id, timeout=100).commands.list()] == [sleeper.pid]
        assert first.is_running() and 0 < left(first) <= 100
        assert first.kill()
        assert not first.is_running()


def test_metrics(shared):
    [sample], info = shared.get_metrics(), shared.get_info()
    assert sample.cpu_count == info.cpu_count and 0 <= sample.cpu_used_pct <= 100
    assert sample.mem_used < sample.mem_total <= info.memory_mb << 20
    assert 0 < sample.disk_used < sample.disk_total
    assert shared.get_metrics(end=datetime.now() - timedelta(minutes=1)) == []


def test_signed_urls(shared):
    path = "/home/user/a b&é.html"
    assert httpx.post(shared.upload_url(path), files={"file": ("/etc/elsewhere", b"<script>")}).status_code == 200
    url = shared.download_url(path, use_signature_expiration=600)
    answer = httpx.get(url)
    assert (answer.status_code, answer.content) == (200, b"<script>")
    assert "sandbox" in answer.headers["Content-Security-Policy"]
    assert not shared.files.exists("/etc/elsewhere")

    assert httpx.post(url, files={"file": b"x"}).status_code == 401
    assert httpx.get(url.replace(".html", ".txt")).status_code == 401
    assert httpx.get(url + "&username=root").status_code == 401
    assert "expired" in httpx.get(shared.download_url(path, use_signature_expiration=-10)).json()["message"]


def test_async_auto_pause_and_auto_resume():
    async def run():
        async with await AsyncSandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True}) as sandbox:
            await sandbox.files.write("/dev/shm/kept", "in memory")
            await sandbox.set_timeout(1)
            while (await sandbox.get_info()).state == SandboxState.RUNNING:
                await asyncio.sleep(0.2)
            await sandbox.set_timeout(300)
            assert (await sandbox.commands.run("cat /dev/shm/kept")).stdout == "in memory"
            info = await sandbox.get_info()
            assert (info.state, info.lifecycle["on_timeout"], info.lifecycle["auto_resume"]) == (SandboxState.RUNNING, "pause", True)

    asyncio.run(asyncio.wait_for(run(), 120))


def test_snapshots(shared):
    name = f"checkpoint-{uuid.uuid4()}"
    older = shared.create_snapshot(name=name)
    shared.files.write("/dev/shm/state", "newer")
    newer, repeated = (shared.create_snapshot(name=name, headers={"Idempotency-Key": name}) for _ in range(2))
    assert repeated == newer
    assert [(s.snapshot_id, s.names) for s in shared.list_snapshots().next_items()] == [(newer.snapshot_id, [name]), (older.snapshot_id, [])]
    with Sandbox.create(name) as copy:
        assert copy.files.read("/dev/shm/state") == "newer"
    assert Sandbox.delete_snapshot(name) and Sandbox.delete_snapshot(older.snapshot_id)
    assert not Sandbox.delete_snapshot(newer.snapshot_id)


@pytest.mark.newest
def test_forks_idempotency_and_the_newer_filters():
    label, key = {"run": str(uuid.uuid4())}, str(uuid.uuid4())
    with Sandbox.create(metadata=label, idempotency_key=key) as parent:
        assert Sandbox.create(metadata=label, idempotency_key=key).sandbox_id == parent.sandbox_id
        parent.files.write("/dev/shm/state", "before")
        with parent.fork(timeout=100)[0] as child:
            parent.files.write("/dev/shm/state", "after")
            assert child.files.read("/dev/shm/state") == "before"
            assert left(child) <= 100
            oldest_first = Sandbox.list(query=SandboxQuery(metadata=label, template="base"), order="asc").next_items()
            assert [info.sandbox_id for info in oldest_first] == [parent.sandbox_id, child.sandbox_id]
            assert listed(metadata=label, started_after=oldest_first[1].started_at) == [[child.sandbox_id]]
            assert listed(metadata=label, template="other") == [[]]


@pytest.mark.newest
def test_an_auto_pause_that_keeps_only_files():
    with Sandbox.create(lifecycle={"on_timeout": {"action": "pause", "mode": "filesystem"}}) as sandbox:
        before = sandbox.commands.run(f"{BOOT_ID} | tee kept").stdout
        sandbox.set_timeout(1)
        await_true(lambda: sandbox.get_info().state == SandboxState.PAUSED)
        sandbox.connect(request_timeout=180)
        assert sandbox.files.read("kept") == before != sandbox.commands.run(BOOT_ID).stdout


@pytest.mark.newest
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mcp", {"mcp": {"github": {}}}),
        ("iam", {"iam": {"tokens": {"aws": {"audience": "sts", "token_type": "JWT-SVID"}}}}),
        ("httpsPorts", {"network": {"https_ports": [443]}}),
        ("exposeLocalhostPorts", {"network": {"expose_localhost_ports": False}}),
        ("pausedRetentionSeconds", {"lifecycle": {"paused_retention": 86400}}),
        ("cpuCount", {"cpu_count": 1000}),
        ("no-such-template", {"template": "no-such-template"}),
    ],
)
def test_an_option_is_refused_by_name(name, options):
    label = {"run": str(uuid.uuid4())}
    with pytest.raises(SandboxException, match=name):
        Sandbox.create(metadata=label, **options)
    assert listed(metadata=label) == [[]]
