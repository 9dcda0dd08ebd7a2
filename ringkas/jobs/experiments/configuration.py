"""The edge between gin and an experiment: it makes values of the table and of each row's job."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import PurePath
from typing import Any

import gin
from etils import epath

from ringkas.errors import UserError, unknown_name
from ringkas.files import absolute
from ringkas.jobs import gin_config, gin_jobs
from ringkas.jobs.data import READING_OPTIONS, Data
from ringkas.jobs.experiments import BASE, hashing, packaged_names
from ringkas.jobs.experiments.definition import Experiment, System
from ringkas.jobs.job import Job
from ringkas.spec.decoding import Changes
from ringkas.tasks.catalogue import UNNAMED

Folders = Mapping[str, epath.Path]  # By the corpus's name.

gin.register(Experiment, module="ringkas")


@dataclass(frozen=True)
class Recipe:
    """A row's training job, with what it takes to name its run and to start it elsewhere."""

    job: Job
    settings: Mapping[str, Any]  # Those that affect what is learned.
    sources: Mapping[str, Any]  # Hashes of the weights and the code that it names.
    gin_text: str  # Without DATA_DIR and MODEL_DIR, which the command gives.
    search_paths: Sequence[str]  # Where its imports are found.


class Configuration:
    """An experiment's gin files and bindings. Its methods replace whatever gin has parsed."""

    def __init__(
        self,
        name: str,
        data_dir: epath.PathLike | None,
        gin_files: Sequence[str],
        bindings: Sequence[str],
        search_paths: Sequence[str],
    ) -> None:
        self.name = PurePath(name).stem
        self._files = [BASE, _file(name), *gin_files]
        self._bindings = list(bindings)
        if data_dir is not None:
            self._bindings.append(f"DATA_DIR = {str(absolute(data_dir))!r}")
        self._search_paths = [*search_paths, os.path.dirname(name) or "."]
        self._hash_source = cache(hashing.hash_source)
        self._recipes: dict[str, Recipe] = {}
        gin_config.parse(self._files, self._bindings, self._search_paths)
        gin_config.check_macros()
        gin_config.drop_unset()
        self.experiment = gin_jobs.bound(Experiment)
        self.data = gin_jobs.bound(Data)
        if not self.data.folders:
            raise UserError("No corpus was named. Give --data a folder, or set CORPORA.")

    def recipe(self, system: System, stored: Folders | None = None) -> Recipe:
        """Returns a row's training job. `stored` replaces the corpora and how they are read."""
        key = repr((system, stored or {}))  # A system holds dictionaries, which have no hash.
        if key not in self._recipes:
            self._recipes[key] = self._read_recipe(system, stored or {})
        return self._recipes[key]

    def decoding(self, system: System) -> Changes:
        """Returns the decoding settings with which a row predicts, by field."""
        job = self.recipe(system.with_bindings(system.decoding_bindings)).job
        top = {"top": system.top} if system.top else {}
        by_field = {name: x for name, x in system.decoding.items() if isinstance(x, Mapping)}
        shared = {name: x for name, x in system.decoding.items() if name not in by_field}
        return {
            field: {**job.decoding.get(field, {}), **top, **shared, **by_field.get(field, {})}
            for field in (*job.decoding, *by_field)
        }

    def _read_recipe(self, system: System, stored: Folders) -> Recipe:
        files = [*self._files, *map(str, system.gin_files)]
        gin_config.parse(files, [*self._bindings, *_own_bindings(system)], self._search_paths)
        if system.bindings or system.gin_files:
            gin_config.check_macros()
        data_dir = stored.get(UNNAMED) or gin_config.bound_value("%DATA_DIR")
        gin_jobs.bind_corpora(None if data_dir else stored)
        if stored:
            gin_config.unbind("ringkas.Data", *READING_OPTIONS)
        weights = {name: self._source(name) for name in hashing.SOURCES}
        code = {name: self._hash_source(x) for name, x in gin_config.imported_modules().items()}
        folders = [".", *self._search_paths, *map(os.path.dirname, files)] if code else []

        gin_config.unbind("ringkas.Experiment")
        gin_text = gin_config.text_without("DATA_DIR", "MODEL_DIR")
        job = gin_jobs.bound_job(data_dir=data_dir and str(absolute(str(data_dir))))
        return Recipe(
            job=job,
            settings=_learned_settings(job),
            sources=weights | code,
            gin_text=gin_text,
            search_paths=list(filter(os.path.isdir, dict.fromkeys(map(os.path.abspath, folders)))),
        )

    def _source(self, name: str) -> str | None:
        """Hashes the path that `name` is bound to, and makes it absolute for a scheduler's sake."""
        value = gin_config.bound_value(name)
        if not isinstance(value, str) or value == "bytes" or not absolute(value).exists():
            return None
        gin.bind_parameter(name, str(absolute(value)))
        return self._hash_source(str(absolute(value)))


def recorded_settings(file: epath.Path, search_paths: Sequence[str]) -> dict[str, Any]:
    """Reads a run's `config.gin` into the form of `Recipe.settings`."""
    gin_config.parse([str(file)], [], search_paths)
    return _learned_settings(gin_jobs.bound_job())


def _learned_settings(job: Job) -> dict[str, Any]:
    plain = ["train", *(each.__name__ for each in gin_jobs.JOB_CLASSES)]
    return hashing.learned_settings(job, gin_config.written_bindings(plain))


def _own_bindings(system: System) -> list[str]:
    """Returns a row's lines of gin. No file can give it another task, corpus or seed."""
    own = {**system.bindings, "MIXTURE_OR_TASK_NAME": system.task}
    if system.zero_shot:
        own["TRAIN_STEPS"] = 1  # Its job is never run, but is checked like any other.
    lines = [f"{name} = {value!r}" for name, value in own.items()]
    lines += ["Data.task = %MIXTURE_OR_TASK_NAME", "Data.data_dir = %DATA_DIR"]
    if "RANDOM_SEED" in own and "Training.seed" not in own:
        lines.append("Training.seed = %RANDOM_SEED")
    return lines


def _file(name: str) -> str:
    if name in packaged_names():
        return f"experiments/{name}.gin"
    if name.endswith(".gin") or epath.Path(name).is_file():
        return name
    error = unknown_name("experiment", name, packaged_names())
    raise UserError(f"{error} For one of your own, name its .gin file.")
