"""The hashes by which equal runs and predictions are found and reused. None depends on a path."""

import dataclasses
import hashlib
import json
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from etils import epath

from ringkas.corpus import Article, to_record
from ringkas.files import absolute, file_digest
from ringkas.jobs.gin_config import imported_modules, parsed_bindings, registered, resolve_macros
from ringkas.tasks.catalogue import task_specs

# These change where and how fast a run is trained, and not what it learns.
_NO_EFFECT = {
    "train": ("model_dir",),
    "Model": ("prompts",),
    "Data": ("data_dir", "tfds_data_dir", "focus_coverage"),
    "Hardware": ("num_partitions", "fully_sharded", "rematerialise", "decode_batch_size"),
    "Training": (
        "num_microbatches",
        "log_period",
        "checkpoint_period",
        "keep_checkpoints",
        "profile_step",
    ),
}
SOURCES = ("Model.initial_checkpoint", "Model.vocabulary")


def hash_json(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


def hash_articles(articles: Iterable[Article]) -> str:
    digest = hashlib.sha256()
    for article in articles:
        digest.update(json.dumps(to_record(article), sort_keys=True).encode())
    return digest.hexdigest()[:12]


def hash_source(name: str | None) -> str | None:
    """Returns a hash of the content of a file or folder. A name on the hub stands for itself."""
    if not name or not (path := absolute(name)).exists():
        return name
    return hash_json(_content(path))


def bound_settings() -> dict[str, Any]:
    """Returns the parsed gin bindings that affect what a run learns.

    Values that equal their default are left out, so a hash survives a release that adds a setting.
    """
    settings = {}
    for (scope, selector), parameters in parsed_bindings().items():
        ours, name = selector.startswith("ringkas."), selector.removeprefix("ringkas.")
        defaults = _defaults(selector) if ours and not scope else {}
        for parameter, bound in parameters.items():
            value = resolve_macros(bound)
            if parameter not in _NO_EFFECT.get(name, ()) and value != defaults.get(parameter, ...):
                settings[f"{scope}/{name}.{parameter}".removeprefix("/")] = value
    for name in SOURCES:
        if str(settings.get(name)).startswith("/") or "://" in str(settings.get(name)):
            settings[name] = "on disk"
    if mixtures := _mixtures_used(settings.get("Data.task"), settings.pop("Data.mixtures", {})):
        settings["Data.mixtures"] = mixtures
    if spec := task_specs().get(settings.get("Data.task", "")):  # Rows may share these settings.
        if len(spec.targets) < 2:
            settings.pop("Training.loss_weights", None)
        if spec.targets[:1] != ("keyphrases",) and "Training.loss_weights" not in settings:
            settings.pop("Training.keyphrase_metric", None)
    return settings


def imported_code() -> dict[str, Any]:
    """Returns a hash of each module that a gin file imports, as these may register tasks."""
    names = imported_modules()
    files = {name: getattr(sys.modules.get(name), "__file__", None) for name in names}
    return {name: hash_source(file) for name, file in files.items()}


def _content(path: epath.Path) -> Any:
    if path.is_dir():
        return {x.name: _content(x) for x in path.iterdir() if not x.name.startswith(".")}
    return file_digest(path).hex()


def _defaults(selector: str) -> dict[str, Any]:
    wrapped = registered(selector)
    return {
        each.name: resolve_macros(
            factory() if callable(factory := each.default_factory) else each.default
        )
        for each in (dataclasses.fields(wrapped) if dataclasses.is_dataclass(wrapped) else ())
    }


def _mixtures_used(name: Any, mixtures: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the mixtures that `name` draws from. Other rows' mixtures do not affect its hash."""
    if not isinstance(weights := mixtures.get(name), Mapping):
        return {}
    others = {other: each for other, each in mixtures.items() if other != name}
    return {name: weights} | {k: v for x in weights for k, v in _mixtures_used(x, others).items()}
