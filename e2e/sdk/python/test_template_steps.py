"""One build on base, with each kind of step, and then what can be done with it."""

import asyncio
import os

import pytest
from e2b import AsyncTemplate, BuildException, Sandbox, Template, wait_for_port, wait_for_process, wait_for_url

SMALL = {"cpu_count": 1, "memory_mb": 512}
AWKWARD = "a 'b' \"c\" \\d `e` $(f)\ng #h"
SCRIPT = """cat >made <<'END'
$1 \\n "x" \\
END
[[ -n $BASH ]] && printf '%s|%s|%s' "$AWKWARD" "$GROWN" "$(id -un)" >>made
curl -s http://build.test/ | tee fetched"""

soak = pytest.mark.skipif(not os.environ.get("YURT_TEST_SOAK"), reason="more builds; set YURT_TEST_SOAK")


def definition(context):
    return (
        Template(file_context_path=context)
        .from_base_image()
        .copy("site", "app dir", mode=0o750)
        .copy("*.txt", "/opt/texts/", user="root")
        .set_envs({"AWKWARD": AWKWARD, "FIRST": "one"})
        .set_envs({"GROWN": "${FIRST}-${NONE:-two}"})
        .run_cmd(SCRIPT)
        .set_user("worker")
        .set_workdir("/srv/$FIRST")
        .set_start_cmd("echo $GROWN $USER >page; exec python3 -m http.server 8123", wait_for_port(8123))
    )


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    top = tmp_path_factory.mktemp("context")
    (top / "site" / "é").mkdir(parents=True)
    (top / "site" / "é" / "page").write_text("page")
    os.link(top / "site" / "é" / "page", top / "site" / "same")
    (top / "site" / "link").symlink_to("/nowhere")
    (top / "note.txt").write_text("note")
    (top / "other.md").write_text("other")
    return top


@pytest.fixture(scope="module")
def built(context):
    log = []
    info = Template.build(definition(context), "Steps", on_build_logs=lambda entry: log.append(entry.message), **SMALL)
    yield info, log
    assert Template.delete("steps")
    assert not Template.delete("steps")
    assert not Template.exists("steps")


def test_the_steps_mean_what_they_do_on_e2b(built):
    info, log = built
    assert log.count("hello from build.test") == 1
    with Sandbox.create("Steps") as sandbox:
        assert sandbox.get_info().template_id == info.template_id
        assert sandbox.files.read("/home/user/made") == '$1 \\n "x" \\\n' + AWKWARD + "|one-two|user"
        assert sandbox.commands.run("echo $(id -un) $PWD $(stat -c %U .) ${FIRST-unset} $(curl -s localhost:8123/page)").stdout == "worker /srv/one worker unset one-two worker\n"
        copied = sandbox.commands.run("cd ~/app\\ dir; stat -c '%n %U %a %h' same é/page; readlink link; sudo stat -c '%n %U' /opt/texts/*; touch /code/x", user="user").stdout
        assert copied == "same user 750 2\né/page user 750 2\n/nowhere\n/opt/texts/note.txt root\n"


def test_tags_and_lists(built):
    info, _ = built
    assert (info.tags, Template.exists("steps"), Template.exists("steps:default"), Template.exists("steps:prod")) == (["default"], True, True, False)
    assert Template.exists("base")
    assert Template.assign_tags("steps:" + info.build_id, ["prod", "V1.0"]).build_id == info.build_id
    Template.remove_tags("steps", ["v1.0", "never"])
    assert [(tag.tag, tag.build_id) for tag in Template.get_tags("steps")] == [("default", info.build_id), ("prod", info.build_id)]

    detail = Template.get_info("steps")
    assert (detail.default_build.build_id, detail.default_build.memory_mb, detail.build_count) == (info.build_id, 512, 1)
    assert [(b.build_id, b.tags) for b in Template.list_builds("steps", tags=["prod"], statuses=["ready"]).next_items()] == [(info.build_id, ["default", "prod"])]
    assert Template.list_builds("steps", tags=["never"]).next_items() == []
    assert (info.template_id, info.build_id) in [(t.template_id, t.build_id) for t in Template.list().next_items()]


def test_a_failure_names_its_step():
    with pytest.raises(BuildException, match="step 2: the command exited with 3; its output ended with: no good"):
        Template.build(Template().from_template("base").set_user("root").run_cmd("echo no good; exit 3"), "failing", **SMALL)
    assert not Template.exists("failing")
    assert Template.get_info("failing").build_status == "error"
    assert Template.delete("failing")


def test_what_cannot_be_done_is_refused_by_name():
    with pytest.raises(BuildException, match='fromImageRegistry of type "aws"'):
        Template.build(Template().from_aws_registry("images.test/x", "id", "secret", "region"), "refused", **SMALL)
    with pytest.raises(BuildException, match="maxCpuCount"):
        Template.build(Template().from_base_image(), "refused", max_cpu_count=4)
    with pytest.raises(BuildException, match="shared template"):
        Template.build(Template().from_base_image(), "base")


@soak
def test_the_cache_and_building_on_a_template(built, context):
    log = []
    Template.build(definition(context), "steps:again", on_build_logs=lambda entry: log.append(entry.message), **SMALL)
    assert "hello from build.test" not in log
    assert "Skipping upload of 'site', already cached" in log
    Template.assign_tags("steps:again", "latest")
    assert Template.assign_tags("steps:default", "prod").build_id == built[0].build_id

    child = Template().from_template("steps:again").skip_cache().run_cmd("echo $GROWN $USER $PWD >/tmp/child; date +%N >>/tmp/child")
    seen = []
    for _ in range(2):
        Template.build(child, "child", min_free_disk_mb=9000, **SMALL)
        with Sandbox.create("child:default") as sandbox:
            seen.append(sandbox.commands.run("cat /tmp/child; curl -s localhost:8123/page").stdout.splitlines())
    assert Template.delete("child")
    assert seen[0][::2] == seen[1][::2] == ["one-two user /srv/one", "one-two worker"]
    assert seen[0][1] != seen[1][1]


@soak
def test_a_dockerfile_built_asynchronously(context):
    template = AsyncTemplate(file_context_path=context).from_dockerfile("FROM e2bdev/base\nWORKDIR /app\nCOPY . .\nENV A=b\nRUN echo $A $USER >made")
    template.set_start_cmd("exec python3 -m http.server 8124", wait_for_url("http://localhost:8124/made"))
    asyncio.run(AsyncTemplate.build(template, "dockerfile"))
    with Sandbox.create("dockerfile") as sandbox:
        assert sandbox.commands.run("cat made site/é/page; nproc").stdout == "b root\npage2\n"


@soak
def test_building_on_a_snapshot_by_its_name():
    with Sandbox.create() as sandbox:
        sandbox.files.write("/home/user/kept", "kept")
        sandbox.create_snapshot(name="Taken")
    Template.build(Template().from_template("Taken").set_start_cmd("sleep 1000", wait_for_process("sleep")), "taken", **SMALL)
    assert Sandbox.delete_snapshot("Taken")
    with Sandbox.create("taken") as sandbox:
        assert sandbox.files.read("kept") == "kept"


@soak
def test_a_long_log_and_a_start_command_that_fails():
    log = []
    template = Template().from_base_image().run_cmd("seq 5000; printf 'no end'").set_start_cmd("echo broken; exit 4", wait_for_port(1))
    with pytest.raises(BuildException, match="the start command exited with 4.*broken"):
        Template.build(template, "unstarted", on_build_logs=lambda entry: log.append(entry.message), **SMALL)
    first = log.index("1")
    assert log[first : first + 5001] == [*map(str, range(1, 5001)), "no end"]
    assert Template.delete("unstarted")
