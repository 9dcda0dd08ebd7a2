"""`open_weights`: says what a name or path holds, and opens it. Only some sources need JAX."""

import pkgutil
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from etils import epath

from ringkas.errors import UserError
from ringkas.files import absolute
from ringkas.hub import refuse_adapter_folder
from ringkas.spec.model import ModelSpec
from ringkas.vocabulary.base import Vocabulary

if TYPE_CHECKING:
    from jax.sharding import Mesh

    from ringkas.models.network import NetworkConfig, Params

RUN_FILE, EXPORT_FILE = "run.json", "ringkas.json"
_T5X_INDEXES = ("checkpoint", "state/checkpoint", "state/_METADATA")
_CHECKPOINT = re.compile(r"checkpoint_(\d+)")
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(@.+)?")


@dataclass(frozen=True)
class Hints:
    """What another tool's weights may not say of themselves. Runs and exports need none."""

    config: "NetworkConfig | None" = None  # The model file's, for a decoder that the weights lack.
    vocabulary: str = "bytes"  # For weights that are stored without one.
    trained_markers: bool | None = None
    marker_in_source: bool = False
    prompts: Mapping[str, str] = field(default_factory=dict)  # In place of the default ones.
    given: Sequence[str] = ()  # The fields to read with the body.


class Weights:
    """One source of a model. Nothing is read before it is asked for."""

    engine = "jax"  # Which one generates with it.

    def __init__(self, name: epath.PathLike, hints: Hints) -> None:
        self.name, self._hints = str(name), hints

    @cached_property
    def spec(self) -> ModelSpec:
        raise NotImplementedError

    @cached_property
    def vocabulary(self) -> Vocabulary:
        raise NotImplementedError

    @cached_property
    def config(self) -> "NetworkConfig":
        """The sizes, as far as they show without reading the parameters."""
        raise NotImplementedError

    @cached_property
    def step(self) -> int:
        """The steps that ringkas has trained it for."""
        return 0

    @cached_property
    def pretraining_steps(self) -> int:
        """Another tool's steps, if that tool's users count them as part of a job's."""
        return 0

    @cached_property
    def has_markers(self) -> bool:
        """Whether the markers' embeddings are trained."""
        return True

    @cached_property
    def has_decoder(self) -> bool:
        return True

    @property
    def location(self) -> str:
        """The absolute path of these very weights, or their name on the hub."""
        path = absolute(self.name)
        return str(path) if path.exists() else self.name

    def read(self) -> tuple["NetworkConfig", "Params"]:
        """Returns the true sizes, and whichever parameters are stored, as NumPy arrays."""
        raise NotImplementedError

    def load(self, mesh: "Mesh", fully_sharded: bool = False) -> tuple["NetworkConfig", "Params"]:
        """Returns the true sizes, and the whole network's parameters on the devices."""
        raise NotImplementedError


def open_weights(
    name: epath.PathLike, hints: Hints | None = None, *, ours: bool = False
) -> Weights:
    """Opens a run, one of its checkpoints, an export, or unless `ours` another tool's weights."""
    sources = _OUR_SOURCES if ours else _OUR_SOURCES | _OTHER_SOURCES
    for source, holds in sources.items():
        if holds(name):
            return pkgutil.resolve_name(f"ringkas.checkpoints.{source}")(name, hints or Hints())
    refuse_adapter_folder(name)
    lacking = RUN_FILE if ours else f"{RUN_FILE} or config.json"
    problem = f"has no {lacking}" if absolute(name).exists() else "does not exist"
    others = "" if ours else ", a folder that transformers or T5X saved, or a model on the hub"
    raise UserError(f"{name} {problem}. Name the MODEL_DIR of a `ringkas train` job{others}.")


def is_ours(name: epath.PathLike) -> bool:
    """Whether `name` is a run, one of its checkpoints, or an export."""
    return any(holds(name) for holds in _OUR_SOURCES.values())


def step_in_name(folder: epath.Path) -> int | None:
    """Returns the step of a folder that is named `checkpoint_<step>`, as ours and T5X's are."""
    named = _CHECKPOINT.fullmatch(folder.name)
    return int(named[1]) if named else None


def checkpoint_steps(folder: epath.Path) -> list[int]:
    """Returns the steps of the checkpoints in `folder`, whole or not, in order."""
    steps = map(step_in_name, folder.glob("checkpoint_*"))
    return sorted(step for step in steps if step is not None)


def find_t5x(name: epath.PathLike) -> epath.Path | None:
    """Returns the index file of the T5X checkpoint at `name`, or of the newest one in it."""
    folder = absolute(name)
    if not folder.is_dir():
        return folder if folder.name == "checkpoint" and folder.exists() else None
    if steps := checkpoint_steps(folder):
        folder = folder / f"checkpoint_{steps[-1]}"
    elif (folder / "config.json").exists():
        return None  # TensorFlow leaves a file named `checkpoint` in some transformers folders.
    return next((folder / each for each in _T5X_INDEXES if (folder / each).exists()), None)


def _is_run(name: epath.PathLike) -> bool:
    folder = absolute(name)
    is_checkpoint = step_in_name(folder) is not None and (folder.parent / RUN_FILE).exists()
    return is_checkpoint or (folder / RUN_FILE).exists()


def _is_export(name: epath.PathLike) -> bool:
    return (absolute(name) / EXPORT_FILE).exists()


def _is_transformers(name: epath.PathLike) -> bool:
    path = absolute(name)
    if path.exists():
        return (path / "config.json").exists()
    if not _HUB_NAME.fullmatch(str(name)):
        return False
    # `runs/titel` could be a hub's name, but beside other runs it is a misspelt one.
    return "/" not in str(name) or not any(path.parent.glob(f"*/{RUN_FILE}"))


# Each source's class, which is imported only if it is needed, and its test. The first match wins.
_OUR_SOURCES = {"ctranslate2_folder:Export": _is_export, "run_weights:RunWeights": _is_run}
_OTHER_SOURCES = {
    "t5x:T5XWeights": find_t5x,
    "transformers_weights:TransformersWeights": _is_transformers,
}
