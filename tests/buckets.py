"""A `gs://` bucket that is really a local folder, reached through etils' own bucket back ends.

Streams are therefore TensorFlow's `GFile` or fsspec's file, as on a cloud machine. Only `epath` is
redirected, and only in this process: never give such a path to TensorStore, TFDS or a subprocess.
"""

import contextlib
import os
from pathlib import Path

import pytest
from etils import epath
from etils.epath import backend, gpath

BUCKET = "gs://made-up"
BACKENDS = {"tensorflow": backend.tf_backend, "fsspec": backend.fsspec_backend}


@contextlib.contextmanager
def local_bucket(folder: Path, kind: str = "tensorflow"):
    """Yields the bucket's path. Its files lie in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)

    def local(value):
        if not isinstance(value, str | os.PathLike) or "://" not in os.fspath(value):
            return value
        assert os.fspath(value).startswith(BUCKET), f"{value} is outside the test's bucket"
        return os.fspath(value).replace(BUCKET, str(folder), 1)

    def remote(path):
        return os.fspath(path).replace(str(folder), BUCKET, 1)

    def redirected(name, method):
        def call(*args, **kwargs):
            if name == "open" and "a" in (kwargs.get("mode") or args[1]):
                raise OSError("An object cannot be appended to.")
            result = method(*map(local, args), **kwargs)
            if name == "walk":
                return ((remote(top), *rest) for top, *rest in result)
            return list(map(remote, result)) if name == "glob" else result

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpath, "_is_tf_installed", lambda: kind == "tensorflow")
        patch.setattr(gpath, "_is_zonal_gcs_bucket", lambda name: False)  # It would ask Google.
        for name in backend.Backend.__abstractmethods__:
            patch.setattr(BACKENDS[kind], name, redirected(name, getattr(BACKENDS[kind], name)))
        yield epath.Path(BUCKET)
