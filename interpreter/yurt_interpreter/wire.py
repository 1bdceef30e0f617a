"""What the server and its kernels say to each other: lines of JSON, most of which go on to the SDK as they are."""

import json
import sys
from typing import Any

Event = dict[str, Any]

# A kernel's first line is its process id. Then for each cell it says when that can be interrupted, and when it has ended.
BEGUN = b"begun\n"
DONE = b"done\n"
MAX_EVENT_BYTES = 64 << 20
LOG = "/var/log/yurt-interpreter.log"
# Where pip installs for the account "user", whose commands are not root's.
USER_PACKAGES = "/home/user/.local/lib/python{}.{}/site-packages".format(*sys.version_info)


def line(event: Event) -> bytes:
    # ASCII only, since the Python SDK would also break a line at U+2028.
    return json.dumps(event, allow_nan=False).encode() + b"\n"


def error_event(name: str, value: str, traceback: str = "") -> Event:
    return {"type": "error", "name": name, "value": value, "traceback": traceback}
