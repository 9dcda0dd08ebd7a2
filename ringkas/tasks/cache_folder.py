"""Where derived data is kept. All of it can be deleted, and is then made again."""

import hashlib
import json
import os
from importlib import metadata
from pathlib import Path

import platformdirs

# Raise it with any change to what a file is read as, or to how an article is tokenised.
CACHE_VERSION = 2


def cache_folder(name: str) -> Path:
    root = os.environ.get("RINGKAS_CACHE") or platformdirs.user_cache_dir("ringkas")
    folder = Path(root).expanduser().absolute() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cache_key(*parts: object) -> str:
    """A folder name for whatever is made from `parts` by this release."""
    described = json.dumps([CACHE_VERSION, metadata.version("ringkas"), *parts], sort_keys=True)
    return hashlib.sha256(described.encode()).hexdigest()[:24]
