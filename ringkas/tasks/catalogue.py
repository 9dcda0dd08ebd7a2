"""What each task reads and writes, and which tasks a name stands for."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ringkas.errors import UserError, unknown_name
from ringkas.mixture_weights import Weight, peak
from ringkas.text import LANGUAGES

DEFAULT_TEMPERATURE = 1 / 0.3  # mT5 draws languages in proportion to size ** 0.3.
EVERY_LANGUAGE = "all"
# The parts of a corpus that pair an article with its translation's keywords.
LINKED = {"ja_en": ("ja", "en"), "en_ja": ("en", "ja")}
UNNAMED = ""  # The corpus of DATA_DIR, whose tasks have bare names.
NAME = re.compile("[A-Za-z0-9_]+")  # Of a corpus or a task. SeqIO and file names both allow these.
TASKS_EXAMPLE = {"mine": {"inputs": ["keyphrases", "article"], "targets": ["title", "summary"]}}
_OUR_PREFIXES = ("lipkey_", "maked_", "ringkas_")

TaskTable = Mapping[str, Mapping[str, Sequence[str]]]  # As TASKS.
Mixtures = Mapping[str, Mapping[str, Weight]]  # As MIXTURES.


@dataclass(frozen=True)
class TaskSpec:
    targets: tuple[str, ...]  # The losses of several are summed. Span corruption has none.
    given: tuple[str, ...] = ()
    part: str = EVERY_LANGUAGE  # The TFDS config: also a language's code, or one of `LINKED`.
    corpus: str = UNNAMED

    @property
    def target_language(self) -> str | None:
        """The language that the task writes, or None if it is the article's own."""
        return LINKED[self.part][1] if self.part in LINKED else None

    def can_use(self, fields: Iterable[str]) -> bool:
        """Whether an article with these fields can be trained on."""
        present = set(fields)
        has_target = not self.targets or not present.isdisjoint(self.targets)
        return present >= {"article", *self.given} and has_target

    def is_held_out(self, languages: Collection[str], corpora: Collection[str]) -> bool:
        return self.corpus in corpora or any(code in languages for code in self.languages)

    @property
    def languages(self) -> tuple[str, ...]:
        """The languages that the task reads or writes, unless it takes every language."""
        return () if self.part == EVERY_LANGUAGE else LINKED.get(self.part, (self.part,))


_LIPKEY: TaskTable = {
    "lipkey_summary": {"targets": ["summary"]},
    "lipkey_title": {"targets": ["title"]},
    "lipkey_keyphrases": {"targets": ["keyphrases"]},
    "lipkey_summary_given_title": {"inputs": ["title", "article"], "targets": ["summary"]},
    "lipkey_summary_given_keyphrases": {
        "inputs": ["keyphrases", "article"],
        "targets": ["summary"],
    },
    "lipkey_summary_given_title_keyphrases": {
        "inputs": ["title", "keyphrases", "article"],
        "targets": ["summary"],
    },
    "lipkey_multitask_summary_title": {"targets": ["summary", "title"]},
    "lipkey_multitask_summary_keyphrases": {"targets": ["summary", "keyphrases"]},
    "lipkey_multitask_all": {"targets": ["summary", "title", "keyphrases"]},
}
_MAKED_TARGETS = {
    "keyphrases": ("keyphrases",),
    "title": ("title",),
    "summary": ("summary",),
    "multitask_all": ("keyphrases", "title", "summary"),
}


@dataclass(frozen=True)
class Catalogue:
    """A job's tasks: ours and the user's, on each of its corpora. It needs no SeqIO."""

    tasks: TaskTable = field(default_factory=dict)
    mixtures: Mixtures = field(default_factory=dict)
    corpora: Sequence[str] = (UNNAMED,)

    def specs(self, languages: Iterable[str] = ()) -> dict[str, TaskSpec]:
        """Returns the tasks by bare name, for MAKED's 20 languages and any other `languages`."""
        specs = {name: _spec_of(row) for name, row in {**_LIPKEY, **self.tasks}.items()}
        for name in self.tasks:
            whole = specs[name]
            singles = single_target_names(name, whole.targets)
            for single, target in zip(singles, whole.targets, strict=True):
                specs[single] = replace(whole, targets=(target,))
        for code in sorted({*LANGUAGES, *languages}):
            for suffix, targets in _MAKED_TARGETS.items():
                specs[f"maked_{code}_{suffix}"] = TaskSpec(targets, part=code)
        for part in LINKED:
            specs[f"maked_{part}_keyphrases"] = TaskSpec(("keyphrases",), part=part)
        return specs | {"ringkas_span_corruption": TaskSpec(())}

    def spec(self, name: str) -> TaskSpec | None:
        """Returns what a task does, on whichever corpus, or None for any other name."""
        return self.specs().get(split_name(name)[1])

    def names(self) -> list[str]:
        bare = [*self.specs(), *mixture_members()]
        on_each = (full_name(corpus, name) for corpus in self.corpora for name in bare)
        return list(dict.fromkeys([*bare, *on_each, *self.mixtures]))

    def members(self, name: str, *, undrawn: bool = False) -> list[str]:
        """Returns the names in `name`, through the user's mixtures. `undrawn` keeps those at 0."""
        if name not in self.mixtures:
            return [name]
        inner = replace(self, mixtures={k: x for k, x in self.mixtures.items() if k != name})
        listed = (each for each, weight in self.mixtures[name].items() if undrawn or peak(weight))
        return [member for each in listed for member in inner.members(each, undrawn=undrawn)]

    def drawn(
        self, name: str, languages: Collection[str] = LANGUAGES, *, undrawn: bool = False
    ) -> list[TaskSpec]:
        """Returns the tasks that `name` draws from, each with its corpus, but none of SeqIO's."""
        specs, ours = self.specs(languages), mixture_members(languages)
        found: list[TaskSpec] = []
        for named, bare in map(split_name, self.members(name, undrawn=undrawn)):
            corpora = [corpus for corpus in self.corpora if named in (corpus, UNNAMED)]
            tasks = [specs[task] for task in ours.get(bare, [bare]) if task in specs]
            found += (replace(task, corpus=corpus) for corpus in corpora for task in tasks)
        return found


def full_name(corpus: str, name: str) -> str:
    return f"{corpus}:{name}" if corpus else name


def split_name(name: str) -> tuple[str, str]:
    """Returns the corpus that a name such as `pt:lipkey_title` has, if any, and the rest."""
    corpus, _, bare = name.rpartition(":")
    return corpus, bare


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
    corpus, bare = split_name(name)
    if not bare.startswith(_OUR_PREFIXES):
        return [f"{name}.{target}" for target in targets]
    family = bare.partition("_multitask")[0]
    return [full_name(corpus, f"{family}_{target}") for target in targets]


def check_tasks(tasks: TaskTable, fields: Collection[str]) -> None:
    """Refuses a mistake in TASKS. `fields` are all that a task may read or write, but the body."""
    for name, row in tasks.items():
        if not NAME.fullmatch(str(name)) or str(name).startswith(_OUR_PREFIXES):
            raise UserError(
                f"A task cannot be named {name!r}. Use a-z, 0-9 and _, and leave the names that "
                f"start with {' or '.join(_OUR_PREFIXES)} to ours."
            )
        if not isinstance(row, Mapping) or not all(
            isinstance(x, list | tuple) for x in row.values()
        ):
            raise UserError(f"TASKS must be like {TASKS_EXAMPLE}, not {{{name!r}: {row!r}}}.")
        for key in row.keys() - {"inputs", "targets"}:
            raise unknown_name(f"key of the task {name}", str(key), ("inputs", "targets"))
        inputs, targets = row.get("inputs", ["article"]), row.get("targets", [])
        named = list(map(str, [*inputs, *targets]))
        for each in sorted(set(named) - {"article", *fields}):
            error = unknown_name(f"field in the task {name}", each, ["article", *fields])
            raise UserError(f"{error} FIELDS declares one of your own.")
        if "article" not in inputs or not targets:
            raise UserError(
                f"The task {name} needs 'article' among its inputs, and at least one target. To "
                "read another column as the article, name it in COLUMNS."
            )
        if twice := next((each for each in named if named.count(each) > 1), None):
            raise UserError(f"The task {name} names {twice!r} twice. Read it or write it, once.")


def _spec_of(row: Mapping[str, Sequence[str]]) -> TaskSpec:
    given = (name for name in row.get("inputs", ()) if name != "article")  # The body comes last.
    return TaskSpec(tuple(row["targets"]), tuple(given))
