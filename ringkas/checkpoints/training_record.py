"""`TrainingRecord`: how a run's checkpoints were trained, and how each did on dev."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ringkas.models import FAMILIES
from ringkas.models.network import NetworkConfig
from ringkas.models.tuning import Tuning


@dataclass(frozen=True)
class TrainingRecord:
    """What `run.json` holds beside the `ModelSpec`. A new field needs a default."""

    config: NetworkConfig
    tuning: Tuning = field(default_factory=Tuning)
    # What a restart may not change, such as the initial checkpoint.
    origin: dict[str, Any] = field(default_factory=dict)
    # The latest job's steps, batch size, seed and mixture rates.
    schedule: dict[str, Any] = field(default_factory=dict)
    # What a restart may change. The first entry has every setting, and each later one those that
    # changed, with the step from which they hold.
    history: list[dict[str, Any]] = field(default_factory=list)
    best_step: int | None = None
    scores: dict[int, float | None] = field(default_factory=dict)  # On dev, by step.

    def merits(self) -> dict[int, float]:
        """Returns the dev scores in order of step, negated if lower is better."""
        sign = -1 if self.settings_at(math.inf).get("Training.best_mode") == "min" else 1
        return {step: sign * x for step, x in sorted(self.scores.items()) if x is not None}

    def evaluations_without_gain(self) -> int:
        scores = list(self.merits().values())
        return len(scores) - 1 - scores.index(max(scores)) if scores else 0

    def outgrew_scores(self, newest: int) -> bool:
        """Whether the run went on to step `newest` without evaluation, so its scores are stale.

        A job that merely stopped between two evaluations has not.
        """
        evaluated = [0, *sorted(self.scores)]
        last = evaluated[-1]
        if not last or newest <= last:
            return False
        was_extended = any(
            "TRAIN_STEPS" in entry and last < entry["from_step"] <= newest for entry in self.history
        )
        period = max(later - earlier for earlier, later in itertools.pairwise(evaluated))
        return was_extended or newest - last > period

    def settings_at(self, step: float) -> dict[str, Any]:
        """Returns the settings with which `step` was trained, by their gin names."""
        settings: dict[str, Any] = {}
        for entry in self.history:
            if entry["from_step"] <= step:
                settings |= entry
        settings.pop("from_step", None)
        return settings

    def to_json(self) -> dict[str, Any]:
        stored = dataclasses.asdict(self)
        sizes = stored.pop("config")
        return {"model": {"family": self.config.family, **sizes}, **stored}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "TrainingRecord":
        sizes = dict(stored["model"])
        family = FAMILIES[sizes.pop("family")]
        # A `Tuning` is hashed, which JSON's lists cannot be.
        tuning: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in stored.get("tuning", {}).items()
        }
        return cls(
            config=family(**sizes),
            tuning=Tuning(**tuning),
            origin=stored["origin"],
            schedule=stored["schedule"],
            history=stored["history"],
            best_step=stored["best_step"],
            scores={int(step): score for step, score in stored.get("scores", {}).items()},
        )


def best_of(merits: Mapping[int, float], steps: Iterable[int]) -> int | None:
    """Returns the one of `steps` with the highest merit, if any has one. The later wins a tie."""
    ranked = [(merits[step], step) for step in steps if step in merits]
    return max(ranked)[1] if ranked else None
