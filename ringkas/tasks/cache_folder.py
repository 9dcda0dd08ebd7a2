"""Where derived data is kept. All of it can be deleted, and is then made again."""

import contextlib
import fnmatch
import hashlib
import json
import logging
import os
from pathlib import Path

import platformdirs
from etils import epath

from ringkas.errors import UserError
from ringkas.files import file_digest, is_remote, listing
from ringkas.release import code_digest

_CHECKSUMS = "checksums.json"
_logger = logging.getLogger(__name__)


def cache_folder(name: str) -> Path:
    """Returns the folder `name` in the cache, and creates it if need be."""
    root = os.environ.get("RINGKAS_CACHE") or platformdirs.user_cache_dir("ringkas")
    if is_remote(root):
        raise UserError(
            f"RINGKAS_CACHE is {root}, but the cache is locked and memory-mapped, which a bucket "
            "does not allow. Name a folder on a disk. Prepared corpora can go to a bucket with "
            "--tfds_data_dir, and compiled programs with JAX_COMPILATION_CACHE_DIR."
        )
    folder = Path(root).expanduser().absolute() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cache_key(*parts: object) -> str:
    """Returns a folder name that changes with `parts` and with the installed code."""
    described = json.dumps([code_digest(), *parts], sort_keys=True)
    return hashlib.sha256(described.encode()).hexdigest()[:24]


def write_checksums(folder: epath.Path) -> None:
    """Records the checksum of each file in a cache entry."""
    checksums = {file.name: file_digest(file).hex() for file in listing(folder)}
    (folder / _CHECKSUMS).write_text(json.dumps(checksums))


def is_intact(folder: epath.Path, pattern: str = "*") -> bool:
    """Whether a cache entry exists, and its files that match `pattern` have their checksums."""
    if not (folder / _CHECKSUMS).exists():
        return False
    with contextlib.suppress(OSError, ValueError, TypeError):
        checksums = dict(json.loads((folder / _CHECKSUMS).read_bytes()))
        # With the files that are there, as damage to the list must not hide one.
        names = {*checksums, *(file.name for file in listing(folder))} - {_CHECKSUMS}
        files = [folder / name for name in fnmatch.filter(names, pattern)]
        if all(x.exists() and file_digest(x).hex() == checksums.get(x.name) for x in files):
            return True
    _logger.warning("The cache %s is damaged, so it is made again.", folder)
    return False
