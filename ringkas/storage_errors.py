"""Turns the failures of the libraries that reach a bucket into a `UserError`."""

import contextlib
import itertools
import os
import traceback
from collections.abc import Iterator
from types import FrameType

from ringkas.errors import UserError

_LIBRARIES = ("etils.epath.", "fsspec.", "gcsfs.", "tensorflow.python.lib.io.")
_LONGEST_CAUSE = 300


@contextlib.contextmanager
def storage_explained() -> Iterator[None]:
    """Makes a failure to reach a bucket in the block name the path and the cause.

    TensorFlow, gcsfs and Google's credentials raise errors with no common class, and most name no
    path. So the traceback tells both whether it is such an error, and for which path.
    """
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        if not (path := _failed_path(error)):
            raise
        cause = " ".join(str(error).split())[:_LONGEST_CAUSE] or type(error).__name__
        if path.startswith("gs://"):
            cure = "Check the path, the credentials and the network, and run the command again."
        else:
            cure = "Use a local path, or a gs:// bucket."
        raise UserError(f"Could not use {path} ({cause}). {cure}") from error


def _failed_path(error: Exception) -> str | None:
    """Returns the bucket's path on which a storage library has raised `error`, if one has."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    entered = next((index for index, frame in enumerate(frames) if _is_storage(frame)), None)
    if entered is None:
        return None
    subject = frames[entered].f_locals.get("self")
    if isinstance(subject, os.PathLike):
        return str(subject) if "://" in str(subject) else None
    # An open file may not know its path. Then the caller does.
    nearest_first = itertools.chain(frames[entered:], frames[entered - 1 : entered])
    return next((path for frame in nearest_first for path in _bucket_paths(frame)), None)


def _is_storage(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").startswith(_LIBRARIES)


def _bucket_paths(frame: FrameType) -> Iterator[str]:
    for value in frame.f_locals.values():
        if isinstance(value, str | os.PathLike):
            scheme, separator, _ = str(value).partition("://")
            if separator and scheme.isalnum():
                yield str(value)
