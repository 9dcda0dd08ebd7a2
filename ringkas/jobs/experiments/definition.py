"""What an experiment's gin file defines: its rows, their seeds and grids, and their scoring."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any

from ringkas.corpus.article import Fields
from ringkas.errors import UserError, require_number, unknown_name
from ringkas.eval.comparison.results import Paper, Scoring
from ringkas.extract.embedding import EMBEDDING_MODEL
from ringkas.extract.lead import FITTED_LEAD, LEAD_FIELDS
from ringkas.extract.methods import METHODS
from ringkas.settings import check, setting
from ringkas.tasks.catalogue import UNNAMED

_TASK_KEYS = (
    "task",
    "gin_files",
    "bindings",
    "decoding",
    "tune_decoding",
    "top",
    "fields",
    "withhold",
    "keyphrases_from",
    "retrain",
    "zero_shot",
    "score",
)
# Each kind of row, by the key that marks it, with all the keys that it takes.
_KEYS = {
    "task": _TASK_KEYS,
    "method": ("method", "top", "use_title", "scored_as", "fit"),
    "predictions": ("predictions", "lines", "use_title"),
}
_DECODING_BINDING = re.compile(r"(\w+/)?(ringkas\.)?Decoding\.\w+")
_SEED_NAMES = {"RANDOM_SEED", "Training.seed"}


@dataclass(frozen=True)
class System:
    """A model that is trained on `task`, one of `ringkas extract`'s methods, or a file."""

    task: str = ""
    gin_files: Sequence[str] = ()
    bindings: Mapping[str, Any] = field(default_factory=dict)
    decoding: Mapping[str, Any] = field(default_factory=dict)  # For predicting only.
    tune_decoding: bool = False  # Whether that is then tuned on dev.
    fields: Sequence[str] = ()  # Those of the table's that it writes. By default, all that it can.
    withhold: Sequence[str] = ()  # Fields that the run is not given when it predicts.
    keyphrases_from: "System | None" = None  # They replace the gold ones in the model's input.
    retrain: bool = False  # Whether they replace them in training too.
    zero_shot: bool = False  # Whether the initial weights predict, with no training.
    score: str = ""  # What picks its checkpoint and its grid's winner, in place of the table's.
    method: str = ""
    top: int | None = setting(None, least=1)
    use_title: bool = True
    scored_as: str = ""  # The field that a method's output stands for, such as Lead's for a title.
    fit: bool = False  # Whether Lead's length is fitted.
    lead_fields: Sequence[str] = LEAD_FIELDS  # Those that it then writes.
    predictions: str | Mapping[str, str] = ""  # Anyone's: a file, or one for each corpus.
    lines: str = ""  # The field that such a file holds as one text on each line, if it does.
    # A grid's bindings of `Decoding`. They are for predicting only, so its points share a run.
    decoding_bindings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def learns(self) -> bool:
        """Whether it learns from the gold fields of the train split."""
        method = METHODS.get(self.method)
        return self.is_trained or self.fit or bool(method and method.learns)

    @property
    def files(self) -> dict[str, str]:
        """The files of predictions by corpus, or under `UNNAMED` if the row names no corpus."""
        if isinstance(self.predictions, Mapping):
            return {name: str(file) for name, file in self.predictions.items()}
        return {UNNAMED: str(self.predictions)} if self.predictions else {}

    @property
    def is_trained(self) -> bool:
        return bool(self.task) and not self.zero_shot

    def with_bindings(self, bindings: Mapping[str, Any]) -> "System":
        return replace(self, bindings={**self.bindings, **bindings})

    def at(self, point: Mapping[str, Any]) -> "System":
        """Returns the system at one point of a grid."""
        decoding = {name: x for name, x in point.items() if _DECODING_BINDING.fullmatch(str(name))}
        training = {name: x for name, x in point.items() if name not in decoding}
        return replace(self.with_bindings(training), decoding_bindings=decoding)

    def by_seed(self, seeds: Sequence[int]) -> "dict[int | None, System]":
        """Returns the system for each seed, or itself under None if no seed would change it."""
        seeded: dict[int | None, System] = {seed: self._with_seed(seed) for seed in seeds}
        return seeded if any(each != self for each in seeded.values()) else {None: self}

    def _with_seed(self, seed: int) -> "System":
        is_free = self.is_trained and _SEED_NAMES.isdisjoint(self.bindings)
        bindings = {**self.bindings, "RANDOM_SEED": seed} if is_free else self.bindings
        source = self.keyphrases_from and self.keyphrases_from._with_seed(seed)
        return replace(self, bindings=bindings, keyphrases_from=source)

    def with_model(self, files: Sequence[str]) -> "System":
        """Returns the system with a model's gin files before its own."""
        source = self.keyphrases_from and self.keyphrases_from.with_model(files)
        own = [*files, *self.gin_files] if self.task else self.gin_files
        return replace(self, gin_files=own, keyphrases_from=source)


@dataclass(frozen=True)
class Row:
    name: str
    system: System
    baseline: str
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    model: str = ""  # Its name in `Experiment.models`, with which `name` then starts.

    def points(self) -> list[dict[str, Any]]:
        """Returns each combination of the grid's values. With no grid there is one, empty."""
        combinations = itertools.product(*self.grid.values())
        return [dict(zip(self.grid, values, strict=True)) for values in combinations]

    def systems(self) -> list[System]:
        return [self.system.at(point) for point in self.points()]


@dataclass(frozen=True)
class Experiment:
    """The gin bindings `Experiment.*`, which docs/experiments.md describes."""

    title: str = ""
    note: str = ""
    rows: Sequence[Mapping[str, Any]] = ()
    methods: Sequence[str] | str = ()  # A row for each, after `rows`.
    method_options: Mapping[str, Any] = field(default_factory=dict)
    encoder: str = EMBEDDING_MODEL
    baseline: str = ""  # By default, the first row.
    split: str = "test"
    scores: Sequence[str] = ()
    convention: str = "lipkey"
    stem_rouge: bool = False
    focus_coverage: bool = False
    by_language: bool = False
    correlations: Sequence[str] = ()
    resamples: int = setting(Scoring.resamples, least=100, most=100_000)
    seed: int = setting(0, least=0)
    paper: Mapping[str, Any] = field(default_factory=dict)
    same_corpus: bool = False  # Whether the corpus is the paper's.
    seeds: Sequence[int] = ()  # Each trained row has a run for each. `seed` is the resampling's.
    models: Any = ()  # Gin files, or lists of them by name. Each model gets every row with a task.
    corpora: Sequence[str] = ()  # Those of CORPORA to score on. By default, all that can be.
    fitted_lead: bool = True  # Whether a table of generated summaries or titles gets that row.

    def __post_init__(self) -> None:
        check(self)
        for seed in self.seeds:
            require_number("A seed in Experiment.seeds", seed, int, least=0, most=2**32 - 1)
        if len(set(self.seeds)) < len(self.seeds):
            raise UserError(f"Experiment.seeds holds a seed twice: {self.seeds}.")

    def scoring(self, own_fields: Fields, held_out: Sequence[str] = ()) -> Scoring:
        rows = self._listed_rows()
        systems = (x for row in rows for x in (row.system, row.system.keyphrases_from))
        named = [*self.correlations, *(x.score for x in systems if x and x.score)]
        Scoring(named, fields=own_fields)  # It refuses an unknown score.
        unasked = () if self.focus_coverage else ("/focus", "/coverage")
        return Scoring(
            scores=[key for key in self.scores if not str(key).endswith(unasked)],
            convention=self.convention,
            stem_rouge=self.stem_rouge,
            by_language=self.by_language,
            resamples=self.resamples,
            seed=self.seed,
            held_out=held_out,
            fields=own_fields,
        )

    def paper_figures(self) -> Paper | None:
        if not self.paper:
            return None
        try:
            paper = Paper(**self.paper, same_corpus=self.same_corpus)
            lists = [values for row in paper.figures.values() for values in row.values()]
            if all(len([x + 0.0 for x in values]) == len(paper.scores) for values in lists):
                return replace(paper, figures=self._figures_by_row(paper))
        except (TypeError, AttributeError):
            pass
        raise UserError(
            "Experiment.paper must be like {'source': 'Table 1', 'corpus': 'its test split', "
            "'scores': ['title/rouge1'], 'figures': {'a row': {'a model': [41.8]}}}."
        )

    def _figures_by_row(self, paper: Paper) -> dict[str, Any]:
        """Gives each model's rows the paper's figures: for that model, if the paper has it."""
        figures = {}
        for row in self.all_rows():
            known = paper.figures.get(row.name.removeprefix(f"{row.model}: "), {})
            same = {name: x for name, x in known.items() if name.lower() == row.model.lower()}
            figures[row.name] = same if row.model and same else known
        return {name: known for name, known in figures.items() if known}

    def all_rows(self) -> list[Row]:
        """Returns the table's rows: the methods' once, and the others once for each model."""
        rows = self._listed_rows()
        if not (models := self._model_files()):
            return rows
        tasks = {row.name for row in rows if row.system.task}

        def named(name: str, model: str) -> str:
            return f"{model}: {name}" if name in tasks else name

        first = next(iter(models))
        table = [replace(x, baseline=named(x.baseline, first)) for x in rows if not x.system.task]
        for (model, files), row in itertools.product(models.items(), rows):
            if row.name in tasks:
                # A model's own baseline is tested against the first model's.
                baseline = named(row.baseline, first if row.baseline == row.name else model)
                system = row.system.with_model(files)
                table.append(Row(named(row.name, model), system, baseline, row.grid, model))
        return table

    def _model_files(self) -> dict[str, list[str]]:
        models = self.models or ()
        models = models.split(",") if isinstance(models, str) else models
        if isinstance(models, list | tuple):
            stems = [PurePath(str(file)).stem for file in models]
            if len(set(stems)) == len(stems):
                models = dict(zip(stems, models, strict=True))
        if not isinstance(models, dict):
            raise UserError(
                "MODELS must list gin files of different names, or name them, as in "
                "{'mT5-base': 'models/mt5_base.gin', 'mBART-50': 'models/mbart_large_50.gin'}."
            )
        return {
            str(name): [str(x).strip() for x in (files if isinstance(files, list) else [files])]
            for name, files in models.items()
        }

    def _listed_rows(self) -> list[Row]:
        """Returns the rows of `rows` and `methods`, checked, each with its baseline."""
        methods = self.methods
        methods = methods.replace(",", " ").split() if isinstance(methods, str) else methods
        if not isinstance(methods, list | tuple):
            raise UserError(f"METHODS must be a list, such as ['tfidf', 'yake'], not {methods!r}.")
        records = [*self.rows, *({"method": name, **self.method_options} for name in methods)]
        if not records:
            raise UserError("The experiment has no rows. Set Experiment.rows, or METHODS.")
        rows = [_row(record) for record in records]
        names = [row.name for row in rows]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise UserError(f"Two rows are named {twice!r}. Give each a 'name' of its own.")
        usual = self.baseline or names[0]
        rows = [replace(row, baseline=row.baseline or usual) for row in rows]
        for row in rows:
            if row.baseline not in names:
                raise unknown_name("baseline row", row.baseline, names)
        return rows


def _row(record: Any) -> Row:
    system = _system(record, "name", "baseline", "grid")
    usual = f"{system.task}, zero-shot" if system.zero_shot else system.task or system.method
    usual = FITTED_LEAD if system.fit else usual
    usual = usual or PurePath(next(iter(system.files.values()))).stem
    name = str(record.get("name", "")).strip() or usual
    grid = record.get("grid", {})
    lists = grid.values() if isinstance(grid, dict) else [None]
    if not all(isinstance(values, list | tuple) and values for values in lists):
        raise UserError(f"A row's grid must be like {{'LEARNING_RATE': [1e-4, 1e-3]}}, not {grid}.")
    if grid and not system.task:
        raise UserError(f"The row {name!r} has a grid of gin settings, which only a task reads.")
    if not _SEED_NAMES.isdisjoint(grid):
        raise UserError("A grid would report only its luckiest seed. Use Experiment.seeds.")
    return Row(name, system, str(record.get("baseline", "")), grid)


def _system(record: Any, *also: str) -> System:
    kinds = [kind for kind in _KEYS if record.get(kind)] if isinstance(record, dict) else []
    if len(kinds) != 1:
        raise UserError(
            f"{record!r} needs either a 'task', a 'method' or 'predictions', as in "
            "{'task': 'lipkey_summary'}, {'method': 'lead'} or {'predictions': 'out.jsonl'}."
        )
    known = _KEYS[kinds[0]]
    for key in record.keys() - {*known, *also}:
        raise unknown_name(f"key of a row with {known[0]!r}", str(key), (*known, *also))
    values = {key: value for key, value in record.items() if key in known}
    if "keyphrases_from" in values:
        values["keyphrases_from"] = _system(values["keyphrases_from"])
    elif values.get("retrain"):
        raise UserError(f"{record!r} has nothing to retrain with. Add 'keyphrases_from'.")
    system = System(**values)
    check(system, owner="A row's ")
    if system.fit and (system.method != "lead" or system.top or system.scored_as):
        raise UserError(
            f"{record!r} cannot have 'fit'. It is for lead, in place of 'top' and 'scored_as'."
        )
    if system.zero_shot and system.tune_decoding:
        raise UserError(f"{record!r} is not zero-shot if it is tuned on dev. Drop one of the two.")
    if system.zero_shot and system.withhold:
        raise UserError(f"{record!r} is zero-shot, so choose a task that reads less.")
    if system.keyphrases_from and "keyphrases" in system.withhold:
        raise UserError(f"{record!r} withholds the keyphrases that 'keyphrases_from' gives it.")
    if system.zero_shot and system.retrain:
        raise UserError(f"{record!r} cannot both retrain and be zero-shot. Drop one of the two.")
    return system
