"""The names in a run folder, and how its small files are written."""

import json
import os
import re

from etils import epath

CHECKPOINT = re.compile(r"checkpoint_(\d+)")


def absolute(path: epath.PathLike) -> epath.Path:
    """Orbax needs absolute paths. A bucket's path already is one."""
    name = os.fspath(path)
    return epath.Path(name if "://" in name else os.path.abspath(os.path.expanduser(name)))


def checkpoint_steps(path: epath.Path) -> list[int]:
    names = (CHECKPOINT.fullmatch(each.name) for each in path.glob("checkpoint_*"))
    return sorted(int(name[1]) for name in names if name)


def write_whole(path: epath.Path, text: str) -> None:
    """A reader finds the old content or the new, even if the job dies meanwhile."""
    partial = path.with_name(f"{path.name}.partial")
    partial.write_text(text)
    partial.replace(path)


def rewind_log(path: epath.Path, step: int) -> None:
    """Drops a log's lines after `step`, which a restarted job will write again."""
    if path.exists():
        whole_lines = path.read_text().split("\n")[:-1]
        write_whole(path, "".join(f"{x}\n" for x in whole_lines if json.loads(x)["step"] <= step))
