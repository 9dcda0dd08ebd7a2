"""The hashes by which equal runs and predictions are found and reused. None depends on a path."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from etils import epath

from ringkas.checkpoints.tuned_decoding import TUNED_FILE
from ringkas.corpus import Article, to_record
from ringkas.files import absolute, file_digest
from ringkas.jobs.job import Job
from ringkas.settings import learned
from ringkas.tasks.catalogue import split_name

SOURCES = ("Model.initial_checkpoint", "Model.vocabulary")  # On disk, they count by content.


def hash_json(*parts: Any) -> str:
    """Returns a hash of JSON data, in which 1.0 is 1."""

    def number(text: str) -> float:
        return int(value) if (value := float(text)).is_integer() else value

    uniform = json.loads(json.dumps(parts), parse_float=number)
    return hashlib.sha256(json.dumps(uniform, sort_keys=True).encode()).hexdigest()[:12]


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


def learned_settings(job: Job, written: Mapping[str, Any]) -> dict[str, Any]:
    """Returns what decides a run's weights and its best checkpoint. Its hash names the run.

    `written` has what counts as it was written in gin: the network's sizes, the decoding on dev,
    and the user's own configurables.
    """
    settings: dict[str, Any] = {}
    for group in job.groups():
        settings |= learned(group)
    settings |= written
    for name in SOURCES:
        source = str(settings.get(name))
        if source.startswith("/") or "://" in source:
            settings[name] = "on disk"
    if mixtures := _mixtures_used(job.data.task, settings.pop("Data.mixtures", {})):
        settings["Data.mixtures"] = mixtures
    drawn = job.data.catalogue.members(str(job.data.task), undrawn=True)
    names = {split_name(name)[1].partition(".")[0] for name in drawn}
    if tasks := {name: x for name, x in settings.pop("Data.tasks", {}).items() if name in names}:
        settings["Data.tasks"] = tasks
    if spec := job.data.catalogue.spec(job.data.task or ""):  # Rows may share these settings.
        if len(spec.targets) < 2:
            settings.pop("Training.loss_weights", None)
        if (
            not any(map(job.data.is_list, spec.targets[:1]))
            and "Training.loss_weights" not in settings
        ):
            settings.pop("Training.keyphrase_metric", None)
    return settings


def _content(path: epath.Path) -> Any:
    if path.is_dir():
        files = (x for x in path.iterdir() if not x.name.startswith(".") and x.name != TUNED_FILE)
        return {file.name: _content(file) for file in files}
    return file_digest(path).hex()


def _mixtures_used(name: Any, mixtures: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the mixtures that `name` draws from. Other rows' mixtures do not affect its hash."""
    if not isinstance(weights := mixtures.get(name), Mapping):
        return {}
    others = {other: each for other, each in mixtures.items() if other != name}
    used = {name: weights}
    for member in weights:
        used |= _mixtures_used(member, others)
    return used
