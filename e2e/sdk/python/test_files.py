"""Files and watches."""

import io
import os
import time

import pytest
from e2b import AuthenticationException, FileNotFoundException, FileType, InvalidArgumentException, SandboxException


def until(watch, last):
    """The changes up to and including one, as (name, type), with the event of that one."""
    events = []
    while last not in (seen := [(e.name, e.type.value) for e in events]):
        events += watch.get_new_events()
        time.sleep(0.02)
    return seen, events[seen.index(last)]


def test_write_describe_move_and_remove(shared):
    written = shared.files.write("notes/a €.txt", "text")
    assert (written.name, written.path) == ("a €.txt", "/home/user/notes/a €.txt")
    info = shared.files.get_info("~/notes/a €.txt")
    assert (info.type, info.size, info.mode, info.permissions) == (FileType.FILE, 4, 0o644, "-rw-r--r--")
    assert (info.owner, info.group, shared.files.get_info("notes").owner) == ("user", "user", "user")
    assert shared.files.write("mine", "", user="root").path == "/root/mine"
    assert shared.files.read("/root/mine") == ""

    assert shared.files.rename("notes/a €.txt", "notes/new/b").path == "/home/user/notes/new/b"
    assert shared.files.read("notes/new/b") == "text"
    assert not shared.files.exists("notes/new/b/beneath")
    assert [shared.files.make_dir("notes/new/c/d") for _ in range(2)] == [True, False]
    for _ in range(2):
        shared.files.remove("notes")
    assert not shared.files.exists("notes")


def test_many_files_and_their_list(shared):
    names = ["a/b/c/deep", 'a/quote"and\\slash', "a/x 100%.txt", "b"]
    written = shared.files.write_files([{"path": f"/tmp/many/{name}", "data": name} for name in names])
    assert [file.path for file in written] == [f"/tmp/many/{name}" for name in names]
    assert shared.files.read(written[1].path) == names[1]
    assert [entry.name for entry in shared.files.list("/tmp/many")] == ["a", "b"]
    assert [entry.path.removeprefix("/tmp/many/") for entry in shared.files.list("/tmp/many", depth=3)] == ["a", "a/b", "a/b/c", *names[1:]]


@pytest.mark.newest
def test_a_list_of_several_pages(shared):
    shared.commands.run("mkdir /tmp/pages; cd /tmp/pages; touch {1000..2100}")
    assert [entry.name for entry in shared.files.list("/tmp/pages")] == [str(i) for i in range(1000, 2101)]


def test_a_file_of_several_parts(shared):
    data = os.urandom(1_200_000) + bytes(1_200_000)
    shared.files.write("/tmp/large", io.BytesIO(data))
    assert shared.files.read("/tmp/large", format="bytes") == data
    assert b"".join(shared.files.read("/tmp/large", format="stream")) == data


def test_what_cannot_be_done_says_why(shared):
    with pytest.raises(FileNotFoundException, match="/home/user/missing"):
        shared.files.read("missing")
    with pytest.raises(FileNotFoundException):
        shared.files.rename("missing", "other")
    with pytest.raises(InvalidArgumentException, match="is a folder"):
        shared.files.write("/tmp", bytes(4_000_000))
    with pytest.raises(InvalidArgumentException, match="not a directory"):
        shared.files.list("/etc/passwd")
    with pytest.raises(InvalidArgumentException, match="must not be empty"):
        shared.files.remove("")
    for call in (shared.files.read, shared.files.exists):
        with pytest.raises(AuthenticationException, match="nobody-here"):
            call("/etc/passwd", user="nobody-here")


def test_a_watcher(shared):
    shared.files.make_dir("watched/within")
    watch = shared.files.watch_dir("watched", recursive=True)
    shared.files.write("watched/within/a", "1")
    shared.files.rename("watched/within/a", "watched/b")
    shared.files.write("watched/b", "2")
    shared.files.remove("watched/b")
    seen, _ = until(watch, ("b", "remove"))
    assert seen == [("within/a", "create"), ("within/a", "write"), ("within/a", "rename"), ("b", "create"), ("b", "write"), ("b", "remove")]
    watch.stop()
    with pytest.raises(SandboxException, match="not a folder"):
        shared.files.watch_dir("/etc/passwd")


@pytest.mark.newest
def test_metadata_links_and_entries_in_events(shared):
    shared.files.make_dir("labelled")
    watch = shared.files.watch_dir("labelled", include_entry=True)
    assert shared.files.write("labelled/a", "text" * 1000, gzip=True, metadata={"Author": "me"}).metadata == {"author": "me"}
    assert until(watch, ("a", "write"))[1].entry.metadata == {"author": "me"}
    watch.stop()
    assert shared.commands.run("cd labelled; ln -s a link; getfattr --only-values -n user.e2b.author a").stdout == "me"
    link = shared.files.get_info("labelled/link")
    assert (link.type, link.symlink_target, link.symlink_target_type) == (FileType.SYMLINK, "/home/user/labelled/a", FileType.FILE)
    assert shared.files.read("labelled/link", gzip=True) == "text" * 1000
    shared.files.write("labelled/a", "again")
    assert shared.files.get_info("labelled/a").metadata is None
    with pytest.raises(InvalidArgumentException, match="over the limit of 4096"):
        shared.files.write("labelled/a", "", metadata={"long": "x" * 4096})
