"""Yurt's own API, to see what an SDK's call has done by another way than the SDK."""

import os

import httpx


def rest(method: str, path: str, body: object = None) -> httpx.Response:
    headers = {"Authorization": "Bearer " + os.environ["YURT_API_KEY"]}
    return httpx.request(method, os.environ["YURT_URL"] + "/api/v1" + path, json=body, headers=headers, timeout=600)


def sh(sandbox_id: str, script: str, user: str = "") -> str:
    """Returns the output of a script that must succeed."""
    result = rest("POST", f"/sandboxes/{sandbox_id}/commands", {"cmd": script, "user": user}).json()
    assert result.get("exit_code") == 0, result
    return str(result["stdout"])
