"""Counts truncated examples and unknown tokens, and warns of them."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_logger = logging.getLogger(__name__)
_MANY_UNKNOWN = 0.03


@dataclass
class Tally:
    unknown_id: int
    examples: int = 0
    cut_sources: int = 0
    cut_targets: int = 0
    tokens: int = 0
    unknown_tokens: int = 0

    def add(self, source: Sequence[int], cut_source: bool, cut_target: bool = False) -> None:
        self.examples += 1
        self.cut_sources += bool(cut_source)
        self.cut_targets += bool(cut_target)
        self.tokens += len(source)
        self.unknown_tokens += int(np.count_nonzero(np.asarray(source) == self.unknown_id))

    def report(self, subject: str) -> None:
        cut = {"sources": self.cut_sources, "targets": self.cut_targets}
        if counts := " and ".join(f"{count:,} {kind}" for kind, count in cut.items() if count):
            share = f"{counts} of {self.examples:,} articles"
            _logger.warning("%s: %s were truncated to TASK_FEATURE_LENGTHS.", subject, share)
        if self.unknown_tokens > _MANY_UNKNOWN * self.tokens:
            _logger.warning(
                "%s: %.0f%% of the tokens are unknown to the model's vocabulary. A multilingual "
                "model, such as mT5, would read them.",
                subject,
                100 * self.unknown_tokens / self.tokens,
            )


def tallied(
    examples: Iterable[Mapping[str, Any]],
    lengths: Mapping[str, int],
    tally: Tally,
    *,
    targets: bool = True,
) -> Iterator[Mapping[str, Any]]:
    """Yields a task's examples, and adds each to `tally`.

    Evaluation passes `targets=False`, because references are scored whole.
    """

    def cut(example: Mapping[str, Any], name: str) -> bool:
        # A user's task does not say what it cut, so a full row counts.
        return example.get(f"{name}_truncated", len(example[name]) >= lengths[name])

    for example in examples:
        tally.add(example["inputs"], cut(example, "inputs"), targets and cut(example, "targets"))
        yield example
