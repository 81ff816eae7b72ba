"""Starts the real `berth ui`."""

import re
import sys

from scheduler.config.load import KIND
from scheduler.config.schema import API_VERSION
from tests.support import wait_for

_PROFILE = {"schedulerName": "berth", "plugins": {"preFilter": {"enabled": [{"name": "CapacityScheduling"}]}}}
QUOTAS = {"apiVersion": API_VERSION, "kind": KIND, "profiles": [_PROFILE]}
_ADDRESS = re.compile(r"at (http://127\.0\.0\.1:\d+/)\?token=(\w+).*\n")
FIXED_TOKEN = "fixed-token-for_the-wall"


def write_token_file(directory, text=f"{FIXED_TOKEN}\n", mode=0o600):
    path = directory / "token"
    path.write_text(text)
    path.chmod(mode)
    return path


def start_ui(start, *arguments, port=0, browser_command=None):
    """`start` takes a name and a command, as a ProcessGroup's does.

    The process gets `token` and `url` as they were printed, and `base_url`, which has no token.
    """
    command = [sys.executable, "-m", "scheduler", "ui", f"--port={port}", *arguments]
    if browser_command:
        process = start("ui", command, env={"BROWSER": browser_command})
    else:
        process = start("ui", [*command, "--no-browser"])
    process.wait_until(lambda: _ADDRESS.search(process.log()))
    process.base_url, process.token = _ADDRESS.search(process.log()).groups()
    process.url = f"{process.base_url}?token={process.token}"
    return process


def start_ui_with_recorded_browser(start, directory, *arguments):
    """Return the process, and the one argument that it passes to the browser."""
    script, output = directory / "browser", directory / "browser-arguments"
    script.write_text(f'#!/bin/sh\necho "$@" > "{output}"\n')
    script.chmod(0o700)
    process = start_ui(start, *arguments, browser_command=str(script))
    return process, wait_for(lambda: output.exists() and output.read_text().strip(), "the browser to start")
