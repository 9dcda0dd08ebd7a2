"""Runs an experiment: checks its rows, gets their predictions, and writes the report."""

import contextlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from etils import epath

from ringkas.corpus import SPLIT_NAMES, TARGET_FIELDS, Article, read_articles
from ringkas.errors import UserError, no_space_reason, unknown_name
from ringkas.eval import Embedder
from ringkas.eval.comparison.report_files import check_report, write_report
from ringkas.eval.comparison.results import Curves, GridSearch, Results, Scoreboard
from ringkas.extract.methods import METHODS
from ringkas.jobs.experiments.configuration import Configuration, Recipe
from ringkas.jobs.experiments.definition import Row, System
from ringkas.jobs.experiments.folder import ExperimentFolder, NotTrained, Run
from ringkas.jobs.experiments.predictions import Predictions
from ringkas.metrics.focus_coverage import FOCUS_COVERAGE_MODEL
from ringkas.report.escaping import one_line
from ringkas.spec.decoding import changed_decoding
from ringkas.spec.model import DEFAULT_DECODING
from ringkas.tasks.catalogue import LINKED, mixture_members, task_specs

_logger = logging.getLogger(__name__)
_BySeed = dict[int | None, tuple[epath.Path, Run | None]]  # Predictions, and the run behind them.


def experiment(
    name: str,
    data: epath.PathLike,
    output: epath.PathLike,
    *,
    gin_files: Sequence[str] = (),
    bindings: Sequence[str] = (),
    search_paths: Sequence[str] = (),
    train: bool = True,
) -> dict[str, Any]:
    """Trains what is missing, writes the report, and returns `results.json`.

    `name` is a packaged experiment or a gin file. A row that fails is listed under `failed`.
    With `train=False`, so is a row whose run is unfinished. Whatever gin had parsed is replaced.
    """
    configuration = Configuration(name, data, gin_files, bindings, search_paths)
    return ExperimentJob(configuration, output).run(train=train).to_json()


def experiment_commands(
    name: str,
    data: epath.PathLike,
    output: epath.PathLike,
    *,
    gin_files: Sequence[str] = (),
    bindings: Sequence[str] = (),
    search_paths: Sequence[str] = (),
) -> list[list[str]]:
    """Returns the arguments of a `ringkas train` command for each run that is not finished."""
    configuration = Configuration(name, data, gin_files, bindings, search_paths)
    return list(ExperimentJob(configuration, output).commands())


class ExperimentJob:
    def __init__(self, configuration: Configuration, output: epath.PathLike) -> None:
        """Checks every row, so that a mistake shows before hours of training. Writes nothing."""
        self._configuration, self._settings = configuration, configuration.experiment
        self.rows = self._settings.all_rows()
        self._paper = self._settings.paper_figures()
        scoring = self._settings.scoring(configuration.data.held_out())
        writers = [row.system for row in self.rows if _may_write_keyphrases(row.system)]
        if writers and not any(system.reads_title for system in writers):
            scoring = replace(scoring, use_title=False)

        self._folder = ExperimentFolder(output)
        self.report_folder = self._folder.report(configuration.name)
        self._predictions = Predictions(configuration, self._folder)
        for folder in (self._folder.path, self.report_folder):
            check_report(folder, self._predictions.corpus.folder)

        split = self._settings.split.lower()
        self._split = SPLIT_NAMES.get(split, split)
        self._board = Scoreboard(self._predictions.articles(self._split), scoring)
        self._fields = self._scored_fields()
        self.failed: dict[str, str] = {}
        for row in self.rows:
            self._check_row(row)

    def commands(self) -> Iterator[list[str]]:
        """Yields the command of each unfinished run, once."""
        self._folder.create()
        seen = set()
        for row in self._working_rows():
            with self._recording_failure(row):
                for run in self._runs_of_row(row):
                    if run.path not in seen and not run.is_finished():
                        seen.add(run.path)
                        yield run.command()

    def run(self, *, train: bool) -> Results:
        """Gets every row's predictions, scores them, and writes the report."""
        self._folder.create()
        made, grids = {}, {}
        for row in self._working_rows():
            _logger.info("Row %d of %d: %s", self.rows.index(row) + 1, len(self.rows), row.name)
            with self._recording_failure(row):
                system = row.system
                if row.grid:
                    grids[row.name] = self._search(row, train)
                    system = system.at(grids[row.name].chosen)
                made[row.name] = self._predict(system, self._split, train)
        # Scoring comes last: an embedder in this process would take the devices from its children.
        results = self._score(made, grids)
        write_report(results, self.report_folder, self._folder.path)
        return results

    def _score(self, made: Mapping[str, _BySeed], grids: Mapping[str, GridSearch]) -> Results:
        embed = Embedder(FOCUS_COVERAGE_MODEL).layers if self._settings.focus_coverage else None
        curves: dict[epath.Path, tuple[str, Curves]] = {}  # Rows that share a run share its curve.
        for row in self._working_rows():
            with self._recording_failure(row):
                if runs := [run for _, run in made[row.name].values() if run]:
                    mean = Curves.mean([run.curves() for run in runs])
                    curves.setdefault(runs[0].path, (row.name, mean))
                predictions = _read(made[row.name])
                self._board.add(row.name, predictions, embed, use_title=row.system.reads_title)
        return Results(
            title=self._settings.title or self._configuration.name,
            board=self._board,
            baselines={row.name: row.baseline for row in self.rows if row.baseline != row.name},
            notes=[*self._notes(), *_checkpoint_notes(made)],
            paper=self._paper,
            correlated=self._settings.correlations,
            curves=dict(curves.values()),
            failed={x.name: self.failed[x.name] for x in self.rows if x.name in self.failed},
            files={name: self._files(by_seed) for name, by_seed in made.items()},
            grids=grids,
        )

    def _predict(self, system: System, split: str, train: bool) -> _BySeed:
        return {
            seed: self._predictions.get(each, split, self._fields, train=train)
            for seed, each in system.by_seed(self._settings.seeds).items()
        }

    def _search(self, row: Row, train: bool) -> GridSearch:
        """Scores each point of a row's grid on dev, by the mean over its seeds."""
        articles = self._grid_articles(row)
        ids = {each.id for each in articles}
        board = Scoreboard(articles, self._board.scoring)
        preferred = self._predictions.selection.scores(row.system)
        scores = []
        for system in row.systems():
            by_seed = _read(self._predict(system, "dev", train))
            judged = [[each for each in predictions if each.id in ids] for predictions in by_seed]
            board.add(row.name, judged, None, use_title=system.reads_title)
            key, score = board.main_score(row.name, preferred)
            scores.append(score)
        return GridSearch(key, row.points(), scores)

    def _grid_articles(self, row: Row) -> list[Article]:
        """Returns the dev articles in the languages that every point of the grid is trained on."""
        articles = self._predictions.articles("dev")
        for system in row.systems():
            job = self._configuration.recipe(system).job
            languages = self._predictions.selection.grid_languages(system, job)
            articles = [article for article in articles if article.language in languages]
        if not articles:
            raise UserError(
                "A grid's best is chosen on dev, which has no article to score in a language that "
                "the row is trained on. Add some."
            )
        return articles

    def _files(self, made: _BySeed) -> dict[str, Any]:
        """Returns where the first seed's run and predictions lie, and under `seeds` each one's."""
        by_seed = {}
        for seed, (path, run) in made.items():
            by_seed[seed] = {"predictions": self._folder.relative(path)}
            if run:
                by_seed[seed]["run"] = self._folder.relative(run.path)
        if None in by_seed:
            return by_seed[None]
        first = next(iter(by_seed.values()))
        return {**first, "seeds": [{"seed": seed, **files} for seed, files in by_seed.items()]}

    def _scored_fields(self) -> list[str]:
        """Returns the fields that the table shows. Refuses a split that has none of them."""
        scored = {key.partition("/")[0] for key in self._board.scoring.scores}
        fields = [field for field in TARGET_FIELDS if field in scored or not scored]
        if not any(getattr(x, field) for x in self._board.references for field in fields):
            raise UserError(
                f"No article of the {self._split} split has {' or '.join(fields)} to score "
                "against. Choose another corpus, or another SPLIT."
            )
        return fields

    def _check_row(self, row: Row) -> None:
        if row.system.task and not (row.system.bindings or row.system.gin_files or row.grid):
            self._configuration.recipe(row.system)  # A mistake in shared settings stops the job.
        with self._recording_failure(row):
            if row.grid and "dev" not in self._predictions.corpus.splits:
                raise UserError("A grid's best is chosen on dev, which the corpus lacks.")
            for system in row.systems():
                self._check(system, self._fields)
            if row.grid:
                self._grid_articles(row)

    def _check(self, system: System, fields: Sequence[str]) -> None:
        if system.task:
            changed_decoding(DEFAULT_DECODING, self._configuration.decoding(system))
            _check_task(system, self._configuration.recipe(system), fields)
        elif system.method not in METHODS:
            raise unknown_name("method", system.method, METHODS)
        if system.keyphrases_from:
            self._check(system.keyphrases_from, ["keyphrases"])

    def _runs_of_row(self, row: Row) -> Iterator[Run]:
        for system in row.systems():
            for seeded in system.by_seed(self._settings.seeds).values():
                yield from self._runs(seeded, row.name)

    def _runs(self, system: System, name: str) -> Iterator[Run]:
        if system.keyphrases_from:
            yield from self._runs(system.keyphrases_from, name)
        try:
            if system.is_trained:
                yield self._predictions.run(system, train=False)
        except NotTrained:
            _logger.warning("%s trains on another run's output: ask again once that is done.", name)

    def _working_rows(self) -> list[Row]:
        return [row for row in self.rows if row.name not in self.failed]

    @contextlib.contextmanager
    def _recording_failure(self, row: Row) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # A failure in one row must not stop the others.
            if no_space_reason(error):  # That would stop them all.
                raise
            is_ours = isinstance(error, UserError | OSError)
            self.failed[row.name] = reason = one_line(str(error) if is_ours else repr(error))
            _logger.error("Row %r failed: %s", row.name, reason, exc_info=not is_ours)

    def _notes(self) -> list[str]:
        corpus, split = self._predictions.corpus.folder.name, self._split
        part = "all the articles" if split == "all" else f"the {split} split"
        notes = [f"Scored on {part} of {corpus}.", self._settings.note]
        if split in ("train", "all") and any(row.system.learns for row in self.rows):
            notes.append("Rows that learn from the train split are scored on what they learned.")
            _logger.warning("%s", notes[-1])
        if split in ("dev", "all") and any(row.grid for row in self.rows):
            notes.append("Rows with a grid are scored on articles that chose their settings.")
            _logger.warning("%s", notes[-1])
        return list(filter(None, notes))


def _may_write_keyphrases(system: System) -> bool:
    if spec := task_specs().get(system.task):
        return "keyphrases" in spec.targets
    return system.method not in ("lead", "oracle")


def _checkpoint_notes(made: Mapping[str, _BySeed]) -> Iterator[str]:
    for name, by_seed in made.items():
        for _, run in by_seed.values():
            if run and not run.has_its_best():
                note = (
                    f"{name}: an earlier release trained {run.path.name}, and did not keep its "
                    f"best checkpoint by {run.metric}. Delete that run to train it afresh."
                )
                _logger.warning("%s", note)
                yield note


def _read(made: _BySeed) -> list[Iterator[Article]]:
    return [read_articles(path, require_body=False) for path, _ in made.values()]


def _check_task(system: System, recipe: Recipe, fields: Sequence[str]) -> None:
    """Refuses an unknown task, or one that writes none of the scored `fields`."""
    if system.zero_shot and not recipe.job.model.initial_checkpoint:
        raise UserError("A zero-shot row needs pretrained weights. Set INITIAL_CHECKPOINT_PATH.")

    task, specs = system.task, task_specs()
    if not (spec := specs.get(task)):
        names = [*specs, *mixture_members(), *recipe.job.data.mixtures]
        # A user's own tasks, and ours for other languages, are registered only in training.
        if task not in names and not recipe.search_paths and not task.startswith("maked_"):
            raise unknown_name("task or mixture", task, names)
    elif spec.part in LINKED:
        raise UserError(f"{task} is scored against other articles' keywords. Use `ringkas eval`.")
    elif not set(fields).intersection(spec.targets):
        raise UserError(
            f"{task} writes no {' or '.join(fields)}. Choose another task, or add one of its "
            "scores to Experiment.scores."
        )
    elif system.keyphrases_from and "keyphrases" not in spec.given:
        raise UserError(
            f"{task} reads no keyphrases, so 'keyphrases_from' would change nothing. Choose a task "
            "such as lipkey_summary_given_keyphrases."
        )
