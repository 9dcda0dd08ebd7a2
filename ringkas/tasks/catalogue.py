"""What each of our tasks reads and writes."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ringkas.text import LANGUAGES

DEFAULT_TEMPERATURE = 1 / 0.3  # mT5 draws languages in proportion to size ** 0.3.
EVERY_LANGUAGE = "all"
# The parts of a corpus that pair an article with its translation's keywords.
LINKED = {"ja_en": ("ja", "en"), "en_ja": ("en", "ja")}


@dataclass(frozen=True)
class TaskSpec:
    targets: tuple[str, ...]  # The losses of several are summed. Span corruption has none.
    given: tuple[str, ...] = ()
    part: str = EVERY_LANGUAGE  # The TFDS config: also a language's code, or one of `LINKED`.

    @property
    def target_language(self) -> str | None:
        """The language that the task writes, or None if it is the article's own."""
        return LINKED[self.part][1] if self.part in LINKED else None

    def can_use(self, fields: Iterable[str]) -> bool:
        """Whether an article with these fields can be trained on."""
        present = set(fields)
        has_target = not self.targets or not present.isdisjoint(self.targets)
        return present >= {"article", *self.given} and has_target

    @property
    def languages(self) -> tuple[str, ...]:
        """The languages that the task reads or writes, unless it takes every language."""
        return () if self.part == EVERY_LANGUAGE else LINKED.get(self.part, (self.part,))


_LIPKEY = {
    "lipkey_summary": TaskSpec(("summary",)),
    "lipkey_title": TaskSpec(("title",)),
    "lipkey_keyphrases": TaskSpec(("keyphrases",)),
    "lipkey_summary_given_title": TaskSpec(("summary",), ("title",)),
    "lipkey_summary_given_keyphrases": TaskSpec(("summary",), ("keyphrases",)),
    "lipkey_summary_given_title_keyphrases": TaskSpec(("summary",), ("title", "keyphrases")),
    "lipkey_multitask_summary_title": TaskSpec(("summary", "title")),
    "lipkey_multitask_summary_keyphrases": TaskSpec(("summary", "keyphrases")),
    "lipkey_multitask_all": TaskSpec(("summary", "title", "keyphrases")),
}
_MAKED_TARGETS = {
    "keyphrases": ("keyphrases",),
    "title": ("title",),
    "summary": ("summary",),
    "multitask_all": ("keyphrases", "title", "summary"),
}


def task_specs(languages: Iterable[str] = ()) -> dict[str, TaskSpec]:
    """Returns our tasks by name, for MAKED's 20 languages and any other `languages`."""
    by_language = {
        f"maked_{code}_{suffix}": TaskSpec(targets, part=code)
        for code in sorted({*LANGUAGES, *languages})
        for suffix, targets in _MAKED_TARGETS.items()
    }
    linked = {f"maked_{part}_keyphrases": TaskSpec(("keyphrases",), part=part) for part in LINKED}
    return _LIPKEY | by_language | linked | {"ringkas_span_corruption": TaskSpec(())}


def mixture_members(languages: Iterable[str] = LANGUAGES) -> dict[str, list[str]]:
    """Returns the tasks of each of our mixtures, on a corpus in these languages."""
    codes = sorted(languages)
    return {
        "lipkey_sampled_all": ["lipkey_summary", "lipkey_title", "lipkey_keyphrases"],
        "maked_keyphrases": [f"maked_{code}_keyphrases" for code in codes],
        "maked_multitask_all": [f"maked_{code}_multitask_all" for code in codes],
    }


def single_target_names(name: str, targets: Sequence[str]) -> list[str]:
    """Returns the tasks that evaluate the task `name`: itself, or one for each of its targets."""
    if len(targets) < 2:
        return [name]
    return [f"{name.partition('_multitask')[0]}_{field}" for field in targets]


def drawn_specs(
    name: str, mixtures: Mapping[str, Any], languages: Collection[str] = LANGUAGES
) -> list[TaskSpec]:
    """Returns our tasks that `name` draws from. It may be one of the user's `mixtures`."""
    specs = task_specs(languages)
    ours = {each: dict.fromkeys(tasks, 1) for each, tasks in mixture_members(languages).items()}
    return [specs[task] for task in _drawn(name, {**ours, **mixtures}) if task in specs]


def _drawn(name: str, mixtures: Mapping[str, Any]) -> Iterator[str]:
    if not isinstance(weights := mixtures.get(name), Mapping):
        yield name
        return
    others = {other: each for other, each in mixtures.items() if other != name}
    for member, weight in weights.items():
        if weight:
            yield from _drawn(member, others)
