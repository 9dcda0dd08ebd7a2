"""`run.json`: how a run's checkpoints were trained, and what it takes to use them."""

import copy
import dataclasses
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ringkas.decoding.settings import OTHER, Changes, Decoding, changed_decoding, drop_old_default
from ringkas.models import FAMILIES
from ringkas.models.network import NetworkConfig
from ringkas.models.tuning import Tuning
from ringkas.vocabulary.base import TARGET_MARKERS

FORMAT_VERSION = 3  # Earlier versions lack some fields and settings, whose defaults hold.
DEFAULT_DECODING = dict.fromkeys((*TARGET_MARKERS, OTHER), Decoding())
_BOUND_BAN = re.compile(r"^(?:(\w+)/)?[\w.]*Decoding\.no_repeat_ngram =", re.MULTILINE)
_SCHEDULE_NAMES = {
    "steps": "TRAIN_STEPS",
    "batch_size": "BATCH_SIZE",
    "seed": "RANDOM_SEED",
    "rates": "mixture rates",
}


@dataclass(frozen=True)
class RunDescription:
    """The content of `run.json`. A new field needs a default, which older runs then get."""

    model: NetworkConfig
    vocabulary: dict[str, Any]  # Its kind and options. Its file lies beside `run.json`.
    task: str
    # For each field that the run learned to write, the sets of fields it was given with the body.
    fields: dict[str, list[list[str]]]
    lengths: dict[str, int]
    decoding: dict[str, Decoding]  # By field.
    # For a cross-lingual run: the language that it answers in, by the article's.
    translates: dict[str, str] = field(default_factory=dict)
    # What a restart may not change, such as the initial checkpoint.
    origin: dict[str, Any] = field(default_factory=dict)
    # The latest job's steps, batch size, seed and mixture rates.
    schedule: dict[str, Any] = field(default_factory=dict)
    # What a restart may change. The first entry has every setting, and each later one those that
    # changed, with the step from which they hold.
    history: list[dict[str, Any]] = field(default_factory=list)
    best_step: int | None = None
    scores: dict[int, float | None] = field(default_factory=dict)  # On dev, by step.
    marker_in_source: bool = False  # Whether a source opens with its target's marker.
    held_out_languages: list[str] = field(default_factory=list)
    # By field. Only weights that ringkas did not train have them, in place of the markers.
    prompts: dict[str, str] = field(default_factory=dict)
    tuning: Tuning = field(default_factory=Tuning)
    # Of the articles that it was trained on. They are empty where that is not known.
    languages: list[str] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    # Each with what the pretrained vocabulary read in its place, which the model may still write.
    added_characters: dict[str, str] = field(default_factory=dict)

    def merits(self) -> dict[int, float]:
        """Returns the dev scores in order of step, negated if lower is better."""
        sign = -1 if self.settings_at(math.inf).get("Training.best_mode") == "min" else 1
        return {step: sign * x for step, x in sorted(self.scores.items()) if x is not None}

    def evaluations_without_gain(self) -> int:
        scores = list(self.merits().values())
        return len(scores) - 1 - scores.index(max(scores)) if scores else 0

    def settings_at(self, step: float) -> dict[str, Any]:
        """Returns the settings with which `step` was trained, by their gin names."""
        entries = (entry for entry in self.history if entry["from_step"] <= step)
        return {name: x for entry in entries for name, x in entry.items() if name != "from_step"}

    def with_first_settings(self, more: Mapping[str, Any]) -> "RunDescription":
        """Starts the history with the settings that the other fields hold, and `more`."""
        entry = {"from_step": 1, "TASK_FEATURE_LENGTHS": self.lengths, **more}
        entry |= {
            _SCHEDULE_NAMES.get(key, key): value for key, value in self.schedule.items()
        } | dict(more)
        for name, how in self.decoding.items():
            entry |= {f"{name}/Decoding.{key}": value for key, value in vars(how).items()}
        return dataclasses.replace(self, history=[entry])

    def with_decoding(self, changes: Changes) -> "RunDescription":
        return dataclasses.replace(self, decoding=changed_decoding(self.decoding, changes))

    def to_json(self) -> dict[str, Any]:
        record = dataclasses.asdict(self)
        del record["prompts"]
        record["model"] = {"family": self.model.family, **record["model"]}
        return {"format_version": FORMAT_VERSION, **record}

    @classmethod
    def from_json(cls, record: dict[str, Any], config_text: str = "") -> "RunDescription":
        if record["format_version"] < 3:
            record = _with_new_default_ban(record, config_text)
        values = {x.name: record[x.name] for x in dataclasses.fields(cls) if x.name in record}
        sizes = dict(record["model"])
        values["model"] = FAMILIES[sizes.pop("family")](**sizes)
        values["decoding"] = {name: Decoding(**how) for name, how in record["decoding"].items()}
        values["scores"] = {int(step): score for step, score in record.get("scores", {}).items()}
        stored = record.get("tuning", {}).items()
        tuning: dict[str, Any] = {k: tuple(x) if isinstance(x, list) else x for k, x in stored}
        values["tuning"] = Tuning(**tuning)
        described = cls(**values)
        return described if described.history else described.with_first_settings({})


def _with_new_default_ban(record: dict[str, Any], config_text: str) -> dict[str, Any]:
    """Migrates formats 1 and 2. Only their `config.gin` tells a user's ban from the default."""
    scopes = _BOUND_BAN.findall(config_text)
    fields = [] if "" in scopes else [x for x in record["decoding"] if x not in scopes]
    record = copy.deepcopy(record)
    for name in fields:
        drop_old_default(record["decoding"][name], "no_repeat_ngram")
        for entry in record.get("history", []):
            drop_old_default(entry, f"{name}/Decoding.no_repeat_ngram")
    return record
