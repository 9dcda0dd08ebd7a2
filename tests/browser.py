"""Opens a page in headless Chromium, which can reach no host but this one."""

import contextlib
import html
import json
import os
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
] + ["--no-sandbox"] * (os.geteuid() == 0)


def _chromium():
    return shutil.which("chromium") or pytest.skip("chromium is not on PATH")


@contextlib.contextmanager
def launched():
    """A browser that a test can type and click in."""
    path = _chromium()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_FLAGS)


def observed(url, profile):
    """The JSON that the page's script has left as its body."""
    flags = "--virtual-time-budget=60000", "--dump-dom", f"--user-data-dir={profile}"
    command = [_chromium(), *_FLAGS, *flags, url]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=300).stdout.decode()
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
