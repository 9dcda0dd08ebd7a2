"""gzip, and the limit on what any packed file may unpack to."""

import gzip
import lzma
import struct
import zipfile
import zlib
from typing import IO, Any

from ringkas.errors import UserError

MAX_RATIO = 250  # News packs about 4 to 1, and deflate can reach 1,000.
# What gzip and zipfile raise on a damaged file.
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error),
    *(EOFError, OSError, RuntimeError, ValueError),
)


def check_unpacked(unpacked: int, packed: int, name: str, *, always: int = 32 * 2**20) -> None:
    """Up to `always` bytes pass at any ratio."""
    if unpacked > max(always, MAX_RATIO * packed):
        raise UserError(
            f"{name} unpacks to over {MAX_RATIO} times its size, which is the limit. If you trust "
            "the file, save its articles as plain JSON Lines or CSV."
        )


def gunzip(stream: IO[Any], name: str) -> IO[Any]:
    """Unpacks the file once in advance, so that a cut file or a bomb gives no article."""
    unpacked: Any = gzip.GzipFile(fileobj=stream, mode="rb")
    try:
        while unpacked.read(2**20):
            check_unpacked(unpacked.tell(), stream.tell(), name)
        unpacked.seek(0)
    except DAMAGE as error:
        raise UserError(f"{name}: Cannot unpack it ({error}). Fetch the file again.") from None
    return unpacked
