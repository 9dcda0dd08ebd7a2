"""A run folder: its description, vocabulary and checkpoints. It holds no path, so it can move."""

import dataclasses
import json
import os
import re
from functools import cached_property
from typing import Any

import jax
from etils import epath
from jax.sharding import Mesh

from ringkas.checkpoints.description import FORMAT_VERSION, RunDescription
from ringkas.checkpoints.orbax_trees import restore_tree, save_tree
from ringkas.errors import UserError
from ringkas.models.catalogue import VOCABULARIES
from ringkas.models.network import Params, param_shapes
from ringkas.models.partitioning import param_shardings
from ringkas.models.vocabulary import Vocabulary

_CHECKPOINT = re.compile(r"checkpoint_(\d+)")


class RunFolder:
    def __init__(self, path: epath.PathLike) -> None:
        self.path = absolute(path)
        file = self.path / "run.json"
        if not file.exists():
            problem = "has no run.json" if self.path.exists() else "does not exist"
            raise UserError(f"{path} {problem}. Name the MODEL_DIR of a `ringkas train` job.")
        try:
            record = json.loads(file.read_bytes())
            if record["format_version"] > FORMAT_VERSION:
                raise UserError(
                    f"{file} has format version {record['format_version']}, and this release "
                    f"reads up to {FORMAT_VERSION}. Upgrade ringkas."
                )
            self.description = RunDescription.from_json(record)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise UserError(f"{file} is damaged ({error!r}). Copy it again.") from error

    @classmethod
    def create(
        cls, path: epath.PathLike, description: RunDescription, vocabulary: Vocabulary
    ) -> "RunFolder":
        folder = absolute(path)
        folder.mkdir(parents=True, exist_ok=True)
        if vocabulary.file_name:
            (folder / vocabulary.file_name).write_bytes(vocabulary.data)
        _write_description(folder, description)
        return cls(folder)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        stored = self.description.vocabulary
        kind = VOCABULARIES[stored["kind"]]
        file = self.path / kind.file_name
        data = file.read_bytes() if kind.file_name else b""
        if Vocabulary.digest(data) != stored["digest"]:
            raise UserError(f"{file} is not the vocabulary of this run. Copy it again.")
        return kind(data, **stored["options"])

    def steps(self) -> list[int]:
        return checkpoint_steps(self.path)

    def best_step(self) -> int:
        """The best on dev; the newest if none was evaluated."""
        if not (steps := self.steps()):
            raise UserError(
                f"{self.path} has no checkpoint yet. Let training reach its first save."
            )
        best = self.description.best_step
        return best if best is not None and best in steps else steps[-1]

    def restore(self, step: int, abstract: dict[str, Any]) -> dict[str, Any]:
        return restore_tree(self._checkpoint(step), abstract)

    def restore_params(self, step: int, mesh: Mesh) -> Params:
        network = self.description.model.build()
        abstract = jax.tree.map(
            lambda x, sharding: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding),
            param_shapes(network),
            param_shardings(network, mesh),
        )
        return self.restore(step, {"params": abstract})["params"]

    def save(self, step: int, state: dict[str, Any], keep: int) -> None:
        save_tree(self._checkpoint(step), state)
        self._prune(keep)

    def record_score(self, step: int, score: float | None, keep: int) -> None:
        """Notes a saved step's score on dev. Of equal scores, the later step is the better."""
        scores = {**self.description.scores, step: score}
        ranked = [(scores[each], each) for each in self.steps() if scores.get(each) is not None]
        self.update(scores=scores, best_step=max(ranked)[1] if ranked else None)
        self._prune(keep)

    def update(self, **changes: Any) -> None:
        self.description = dataclasses.replace(self.description, **changes)
        _write_description(self.path, self.description)

    def _prune(self, keep: int) -> None:
        for step in self.steps()[:-keep]:
            if step != self.description.best_step:
                # Renamed first, so that a half-deleted folder never passes for a checkpoint.
                self._checkpoint(step).rename(self.path / f"deleting_{step}")
        for folder in self.path.glob("deleting_*"):
            folder.rmtree()

    def _checkpoint(self, step: int) -> epath.Path:
        return self.path / f"checkpoint_{step}"


def open_checkpoint(path: epath.PathLike) -> tuple[RunFolder, int]:
    """A run folder's best checkpoint, or the `checkpoint_<step>` folder that `path` names."""
    folder = absolute(path)
    named = _CHECKPOINT.fullmatch(folder.name)
    if not named or (folder / "run.json").exists():
        run = RunFolder(path)
        return run, run.best_step()
    run, step = RunFolder(folder.parent), int(named[1])
    if step not in run.steps():
        raise UserError(f"{path} does not exist. The run has checkpoints at steps {run.steps()}.")
    return run, step


def is_ours(path: epath.PathLike) -> bool:
    """Whether `path` is a run folder or one of its checkpoints."""
    folder = absolute(path)
    inside = _CHECKPOINT.fullmatch(folder.name) and (folder.parent / "run.json").exists()
    return bool(inside or (folder / "run.json").exists())


def checkpoint_steps(path: epath.Path) -> list[int]:
    names = (_CHECKPOINT.fullmatch(each.name) for each in path.glob("checkpoint_*"))
    return sorted(int(name[1]) for name in names if name)


def absolute(path: epath.PathLike) -> epath.Path:
    """Orbax needs absolute paths. A bucket's path already is one."""
    name = os.fspath(path)
    return epath.Path(name if "://" in name else os.path.abspath(os.path.expanduser(name)))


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


def _write_description(folder: epath.Path, description: RunDescription) -> None:
    write_whole(folder / "run.json", json.dumps(description.to_json(), indent=2) + "\n")
