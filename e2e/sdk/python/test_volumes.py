import asyncio
import io
import os
from importlib.metadata import version

import pytest
from e2b import AsyncVolume, NotFoundException, Sandbox, SandboxException, Volume
from e2b.exceptions import VolumeException


@pytest.fixture(scope="module")
def volume():
    made = Volume.create("Data-" + os.urandom(4).hex())
    yield made
    assert Volume.destroy(made.volume_id)
    assert not Volume.destroy(made.volume_id)


def test_files_with_no_sandbox(volume):
    assert (volume.volume_id, volume.name) in [(v.volume_id, v.name) for v in Volume.list()]
    made = volume.make_dir("/a/b é", force=True, mode=0o750, uid=7, gid=8)
    assert (made.path, made.type.value, made.mode, made.uid, made.gid) == ("/a/b é", "directory", 0o750, 7, 8)
    large = os.urandom(1_200_000)
    assert volume.write_file("/a/b é/large", io.BytesIO(large)).size == len(large)
    assert Volume.connect(volume.volume_id).read_file("a/b é/large", format="bytes") == large

    volume.write_file("/../a/empty", "")
    assert volume.read_file("/a/empty") == ""
    with pytest.raises(VolumeException, match="exists"):
        volume.write_file("/a/empty", "no", force=False)
    with pytest.raises(VolumeException, match="exists"):
        volume.make_dir("/a")
    with pytest.raises(NotFoundException):
        volume.make_dir("/missing/folder")
    volume.write_file("/a/empty", "yes")
    changed = volume.update_metadata("/a/empty", gid=5, mode=0o604)
    assert (changed.size, changed.uid, changed.gid, changed.mode) == (3, 1000, 5, 0o604)
    assert changed.ctime >= changed.mtime and changed.atime.year > 2000

    assert [entry.path for entry in volume.list("/")] == ["/a"]
    assert [entry.path for entry in volume.list("/", depth=3)] == ["/a", "/a/b é", "/a/b é/large", "/a/empty"]
    volume.remove("/a")
    assert not volume.exists("/a/empty")
    with pytest.raises(NotFoundException):
        volume.remove("/a")
    assert Sandbox.list().next_items() == []


def test_async(volume):
    async def run():
        same = await AsyncVolume.connect(volume.volume_id)
        await same.write_file("/async", "€")
        return b"".join([chunk async for chunk in await same.read_file("/async", format="stream")])

    assert asyncio.run(run()).decode() == "€"


def test_a_sandbox_takes_the_volume_and_gives_it_back(volume):
    volume.write_file("/in/before", "before ", force=True)
    once = {} if version("e2b") == "2.21.1" else {"idempotency_key": os.urandom(8).hex()}
    with Sandbox.create(volume_mounts={"/mnt/outer/data/": volume}, **once) as sandbox:
        box = sandbox.sandbox_id
        sandbox.commands.run("cd /mnt/outer/data; echo during >>in/before; echo top >top; ln -s /etc out; ln -s ../../../etc/hostname up; ln -s in/before near", user="user")
        assert volume.read_file("/near") == "before during\n"
        assert volume.get_info("/out").target == "/etc"
        for escape in (
            lambda: volume.read_file("/up"),
            lambda: volume.list("/out"),
            lambda: volume.get_info("/out/hostname"),
            lambda: volume.write_file("/out/new", "x", force=True),
            lambda: volume.make_dir("/out/new", force=True),
            lambda: volume.update_metadata("/up", mode=0o777),
            lambda: volume.remove("/out/hostname"),
        ):
            with pytest.raises(VolumeException, match="escapes"):
                escape()
        volume.write_file("/up", "replaced", force=True)
        assert sandbox.commands.run("cat /mnt/outer/data/up /etc/hostname").stdout == f"replaced{box}\n"

        with pytest.raises(SandboxException, match="cannot share a volume"):
            Sandbox.create(volume_mounts={"/data": volume.name})
        with pytest.raises(VolumeException, match=box):
            Volume.destroy(volume.volume_id)

        sandbox.commands.run("mv /mnt/outer /mnt/moved; mkdir /mnt/outer; ln -s / /mnt/outer/data", user="root")
        with pytest.raises(VolumeException, match="no longer mounted"):
            volume.read_file("/etc/hostname")
        if once:
            with pytest.raises(SandboxException, match="no longer mounted"):
                Sandbox.create(volume_mounts={"/mnt/outer/data/": volume}, **once)
            assert sandbox.is_running()
    assert volume.read_file("/top") == "top\n"
