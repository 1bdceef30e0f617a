"""A build in the background, from a private image that has a shell and little else."""

import os
import time

import httpx
import pytest
from e2b import BuildException, Sandbox, Template, wait_for_port

IMAGE = "private-images.test/e2b/busybox:1"
SMALL = {"cpu_count": 1, "memory_mb": 512}


def test_a_wrong_password_fails_the_build():
    with pytest.raises(BuildException, match="private-images.test"):
        Template.build(Template().from_image(IMAGE, username="ci", password="wrong"), "private", **SMALL)


def test_an_image_with_a_malformed_variable_fails_the_build():
    template = Template().from_image(IMAGE.replace(":1", ":nameless"), username="ci", password=os.environ["REGISTRY_PASSWORD"])
    with pytest.raises(BuildException, match="variable name"):
        Template.build(template, "private", **SMALL)


def test_an_image_gets_the_account_user(tmp_path):
    (tmp_path / "serve").write_text("echo $(id -un) $PWD $FROM_IMAGE >page; httpd -f -p 8080")
    template = Template(file_context_path=tmp_path).from_image(IMAGE, username="ci", password=os.environ["REGISTRY_PASSWORD"]).copy("serve", "/")
    info = Template.build_in_background(template.set_start_cmd("sh /serve", wait_for_port(8080)), "private:v1", **SMALL)
    log = []
    while True:
        status = Template.get_build_status(info, logs_offset=len(log))
        log += [entry.message for entry in status.log_entries]
        if status.status != "building":
            break
        time.sleep(0.2)
    assert (status.status, log[-1]) == ("ready", "Ready"), status
    assert log == Template.get_build_status(info).logs
    assert Template.exists("private")
    assert [(tag.tag, tag.build_id) for tag in Template.get_tags("private")] == [("v1", info.build_id)]
    with Sandbox.create("private:v1") as sandbox:
        assert sandbox.files.get_info("page").path == "/home/user/page"
        served = httpx.get(os.environ["E2B_API_URL"] + "/page", headers={"Host": sandbox.get_host(8080)}, timeout=60)
        assert served.text == "user /home/user yes\n"
