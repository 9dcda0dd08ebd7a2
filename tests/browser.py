"""Opens a page in headless Chromium, which can reach no host but this one."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--virtual-time-budget=60000",
    "--dump-dom",
] + ["--no-sandbox"] * (os.geteuid() == 0)


def observed(url, profile):
    """The JSON that the page's script has left as its body."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    command = [chromium, *_FLAGS, f"--user-data-dir={profile}", url]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=300).stdout.decode()
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
