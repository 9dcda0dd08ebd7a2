"""Where derived data is kept. All of it can be deleted, and is then made again."""

import contextlib
import hashlib
import json
import logging
import os
import zlib
from fnmatch import fnmatch
from pathlib import Path

import platformdirs
from etils import epath

from ringkas.errors import UserError
from ringkas.files import is_remote, listing, open_binary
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
    checksums = {file.name: _checksum(file) for file in listing(folder)}
    (folder / _CHECKSUMS).write_text(json.dumps([checksums, _crc_of(checksums)]))


def is_intact(folder: epath.Path, pattern: str = "*") -> bool:
    """Whether a cache entry exists, and its files that match `pattern` have their checksums."""
    if not (folder / _CHECKSUMS).exists():  # Absent, or from a release without checksums.
        return False
    with contextlib.suppress(OSError, ValueError, TypeError):
        checksums, own = json.loads((folder / _CHECKSUMS).read_bytes())
        if own == _crc_of(checksums) and all(
            (folder / name).exists() and _checksum(folder / name) == checksum
            for name, checksum in checksums.items()
            if fnmatch(name, pattern)
        ):
            return True
    _logger.warning("The cache %s is damaged, so it is made again.", folder)
    return False


def _checksum(file: epath.Path) -> list[int]:
    """Returns the size and the CRC-32, which is twice as fast as a hash and enough for damage."""
    size = crc = 0
    with open_binary(file) as stream:
        while block := stream.read(2**20):
            size, crc = size + len(block), zlib.crc32(block, crc)
    return [size, crc]


def _crc_of(checksums: object) -> int:
    return zlib.crc32(json.dumps(checksums).encode())
