"""An experiment's settings, read from gin: once for its table, and again for each row's job."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import PurePath
from typing import Any

import gin
from etils import epath

from ringkas.devices.hardware import Hardware
from ringkas.errors import UserError, unknown_name
from ringkas.files import absolute
from ringkas.jobs import gin_config, gin_jobs
from ringkas.jobs.data import Data
from ringkas.jobs.experiments import BASE, hashing, packaged_names
from ringkas.jobs.experiments.definition import Experiment, System
from ringkas.jobs.model import Model
from ringkas.spec.decoding import Decoding
from ringkas.train.optimizer import Optimizer
from ringkas.train.settings import Training

_READING_OPTIONS = ("language", "columns", "encoding", "keyphrase_separator")


gin.register(Experiment, module="ringkas")


@dataclass(frozen=True)
class Recipe:
    """The settings of one row's training job."""

    gin_text: str  # Without DATA_DIR and MODEL_DIR, which the command gives.
    settings: Mapping[str, Any]  # Those that affect what is learned.
    sources: Mapping[str, Any]  # Hashes of the weights and the code that it names.
    search_paths: Sequence[str]  # Where its imports are found.
    data: Data
    training: Training
    hardware: Mapping[str, Any]  # Not a `Hardware`: making one would claim the devices.
    model: Model
    decoding: Mapping[str, Mapping[str, Any]]  # By field.


class Configuration:
    """An experiment's gin files and bindings. Its methods replace whatever gin has parsed."""

    def __init__(
        self,
        name: str,
        data_dir: epath.PathLike,
        gin_files: Sequence[str],
        bindings: Sequence[str],
        search_paths: Sequence[str],
    ) -> None:
        self.name = PurePath(name).stem
        self._files = [BASE, _file(name), *gin_files]
        self._bindings = [*bindings, f"DATA_DIR = {str(absolute(data_dir))!r}"]
        self._search_paths = [*search_paths, os.path.dirname(name) or "."]
        self._hash_source = cache(hashing.hash_source)
        gin_config.parse(self._files, self._bindings, self._search_paths)
        gin_config.check_macros()
        gin_config.drop_unset()
        self.experiment = Experiment(**gin.get_bindings(Experiment))
        self.data = Data(**gin.get_bindings(Data))

    def recipe(self, system: System, own_corpus: epath.Path | None = None) -> Recipe:
        """Returns a row's training job. `own_corpus` replaces the corpus and how it is read."""
        files = [*self._files, *map(str, system.gin_files)]
        own = {**system.bindings, "MIXTURE_OR_TASK_NAME": system.task}
        own |= {"TRAIN_STEPS": 1} if system.zero_shot else {}  # Never run, but always checked.
        lines = [*self._bindings, *(f"{name} = {value!r}" for name, value in own.items())]
        fixed = ["Data.task = %MIXTURE_OR_TASK_NAME", "Data.data_dir = %DATA_DIR"]
        if "RANDOM_SEED" in own and "Training.seed" not in own:
            fixed.append("Training.seed = %RANDOM_SEED")
        gin_config.parse(files, [*lines, *fixed], self._search_paths)
        if system.bindings or system.gin_files:
            gin_config.check_macros()
        data_dir = str(own_corpus or absolute(str(gin.query_parameter("%DATA_DIR"))))
        if own_corpus:
            gin_config.unbind("ringkas.Data", *_READING_OPTIONS)
        sources = {name: self._source(name) for name in hashing.SOURCES}
        text = _training_text()
        gin_config.drop_unset()
        with gin_jobs.without_gin_trace():  # Making each class checks its settings.
            for settings in (Optimizer, Decoding):
                settings(**gin.get_bindings(settings))
            model = Model(**gin.get_bindings(Model))
            data = Data(**gin.get_bindings(Data), data_dir=data_dir)
            training = Training(**gin.get_bindings(Training))
        code = hashing.imported_code()
        folders = [".", *self._search_paths, *map(os.path.dirname, files)] if code else []
        paths = [x for x in dict.fromkeys(map(os.path.abspath, folders)) if os.path.isdir(x)]
        bound, hardware = hashing.bound_settings(), gin.get_bindings(Hardware)
        made = data, training, hardware, model, gin_jobs.bound_decoding()
        return Recipe(text, bound, sources | code, paths, *made)

    def _source(self, name: str) -> str | None:
        """Hashes the path that `name` is bound to, and makes it absolute for a scheduler's sake."""
        bound = gin_config.parsed_bindings().get(("", "ringkas.Model"), {})
        value = gin_config.resolve_macros(bound.get(name.partition(".")[2]))
        if not isinstance(value, str) or value == "bytes" or not absolute(value).exists():
            return None
        gin.bind_parameter(name, str(absolute(value)))
        return self._hash_source(str(absolute(value)))


def recorded_settings(file: epath.Path, search_paths: Sequence[str]) -> dict[str, Any]:
    """Reads a run's `config.gin` into the form of `Recipe.settings`."""
    gin_config.parse([str(file)], [], search_paths)
    gin_config.drop_unset()
    return hashing.bound_settings()


def _file(name: str) -> str:
    if name in packaged_names():
        return f"experiments/{name}.gin"
    if name.endswith(".gin") or epath.Path(name).is_file():
        return name
    error = unknown_name("experiment", name, packaged_names())
    raise UserError(f"{error} For one of your own, name its .gin file.")


def _training_text() -> str:
    """Removes from gin whatever a `job.gin` does not need, and returns the rest as text."""
    gin_config.unbind("ringkas.Experiment")
    while unused := gin_config.unused_macros():
        for name in unused:
            gin_config.unset_macro(name)
    for name in ("DATA_DIR", "MODEL_DIR"):
        gin_config.unset_macro(name)
    return gin.config_str()
