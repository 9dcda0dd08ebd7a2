"""Runs an experiment: checks its rows, gets their predictions, and writes the report."""

import contextlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from etils import epath

from ringkas.corpus import SPLIT_NAMES, TARGET_FIELDS, Article, read_articles
from ringkas.corpus.article import fields_of
from ringkas.errors import UserError, no_space_reason
from ringkas.eval import Embedder
from ringkas.eval.comparison.report_files import check_report, write_report
from ringkas.eval.comparison.results import Curves, GridSearch, Results, Scoreboard, results_json
from ringkas.jobs.data import Data
from ringkas.jobs.experiments.checks import check_files, check_system, scored_corpora
from ringkas.jobs.experiments.configuration import Configuration
from ringkas.jobs.experiments.definition import Row, System
from ringkas.jobs.experiments.folder import ExperimentFolder, NotTrained, Run
from ringkas.jobs.experiments.lead_row import lead_row
from ringkas.jobs.experiments.predictions import Predictions, has_gold
from ringkas.metrics.focus_coverage import FOCUS_COVERAGE_MODEL, EmbedTokens
from ringkas.metrics.scoring import scored_field
from ringkas.report.escaping import one_line

_logger = logging.getLogger(__name__)
_BySeed = dict[int | None, tuple[epath.Path, Run | None]]  # Predictions, and the run behind them.


def experiment(
    name: str,
    data: epath.PathLike | None,
    output: epath.PathLike,
    *,
    gin_files: Sequence[str] = (),
    bindings: Sequence[str] = (),
    search_paths: Sequence[str] = (),
    train: bool = True,
) -> dict[str, Any]:
    """Trains what is missing, writes the report, and returns `results.json`.

    `name` is a packaged experiment or a gin file. `data` is None if that sets CORPORA. A row that
    fails is listed under `failed`. With `train=False`, so is a row whose run is unfinished.
    Whatever gin had parsed is replaced.
    """
    configuration = Configuration(name, data, gin_files, bindings, search_paths)
    return results_json(*ExperimentJob(configuration, output).run(train=train))


def experiment_commands(
    name: str,
    data: epath.PathLike | None,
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
        data = configuration.data
        self._scoring = self._settings.scoring(data.own_fields(), data.held_out())
        writers = [x.system for x in self.rows if _may_write_phrases(x.system, data)]
        if writers and not any(map(self._reads_title, writers)):
            self._scoring = replace(self._scoring, use_title=False)

        self._folder = ExperimentFolder(output)
        self.report_folder = self._folder.report(configuration.name)
        self._predictions = Predictions(configuration, self._folder)
        files = [file for row in self.rows for file in row.system.files.values()]
        for folder in (self._folder.path, self.report_folder):
            check_report(folder, *data.folders.values(), *files)

        split = self._settings.split.lower()
        self._split = SPLIT_NAMES.get(split, split)
        shown = set(map(scored_field, self._scoring.scores))
        self._fields = [
            field for field in (*TARGET_FIELDS, *data.own_fields()) if field in shown or not shown
        ]
        corpora = scored_corpora(
            self._predictions, self._settings.corpora, self._split, self._fields
        )
        self._boards = {
            corpus: Scoreboard(self._predictions.articles(corpus, self._split), self._scoring)
            for corpus in corpora
        }
        self.failed: dict[str, str] = {}
        for row in self.rows:
            self._check_row(row)
        if self._settings.fitted_lead and not any(x.system.fit for x in self.rows):
            references = {corpus: board.references for corpus, board in self._boards.items()}
            self.rows += lead_row(
                self._working_rows(), data, self._predictions, references, self._fields
            )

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

    def run(self, *, train: bool) -> list[Results]:
        """Gets every row's predictions, writes the report, and returns each corpus's results."""
        self._folder.create()
        made: dict[str, dict[str, _BySeed]] = {}  # By row, then by corpus.
        grids = {}
        for row in self._working_rows():
            _logger.info("Row %d of %d: %s", self.rows.index(row) + 1, len(self.rows), row.name)
            with self._recording_failure(row):
                system = row.system
                if row.grid:
                    grids[row.name] = self._search(row, train)
                    system = system.at(grids[row.name].chosen)
                made[row.name] = {
                    x: self._predict(system, x, self._split, train) for x in self._boards
                }
        # Scoring comes last: an embedder in this process would take the devices from its children.
        results = self._score(made, grids)
        write_report(results, self.report_folder, self._folder.path)
        return results

    def _score(
        self, made: Mapping[str, Mapping[str, _BySeed]], grids: Mapping[str, GridSearch]
    ) -> list[Results]:
        embed = Embedder(FOCUS_COVERAGE_MODEL).layers if self._settings.focus_coverage else None
        runs = {name: _runs_behind(by_corpus) for name, by_corpus in made.items()}
        curves: dict[epath.Path, tuple[str, Curves]] = {}  # Rows that share a run share its curve.
        for row in self._working_rows():
            with self._recording_failure(row):
                if own := runs[row.name]:
                    mean = Curves.mean([run.curves() for run in own])
                    curves.setdefault(own[0].path, (row.name, mean))
                self._add_to_boards(row, made[row.name], embed)
        notes = [*self._notes(), *_checkpoint_notes(runs)]
        return [
            Results(
                title=self._settings.title or self._configuration.name,
                board=board,
                baselines={row.name: row.baseline for row in self.rows if row.baseline != row.name},
                notes=notes,
                paper=self._paper,
                correlated=self._settings.correlations,
                curves=dict(curves.values()),
                failed={x.name: self.failed[x.name] for x in self.rows if x.name in self.failed},
                files={name: self._files(by_corpus[corpus]) for name, by_corpus in made.items()},
                grids=grids,
                corpus=corpus,
                is_held_out=corpus in self._configuration.data.held_out_corpora(),
            )
            for corpus, board in self._boards.items()
        ]

    def _add_to_boards(
        self, row: Row, made: Mapping[str, _BySeed], embed: EmbedTokens | None
    ) -> None:
        """Scores a row on each corpus that has a field which it writes."""
        written = {corpus: self._read(by_seed) for corpus, by_seed in made.items()}
        fitting = [
            x for x in written if has_gold(self._boards[x].references, fields_of(written[x][0]))
        ]
        for corpus in fitting or written:  # If none has, scoring says so.
            self._boards[corpus].add(
                row.name, written[corpus], embed, use_title=self._reads_title(row.system)
            )

    def _predict(self, system: System, corpus: str, split: str, train: bool) -> _BySeed:
        return {
            seed: self._predictions.get(each, corpus, split, self._fields, train=train)
            for seed, each in system.by_seed(self._settings.seeds).items()
        }

    def _read(self, made: _BySeed) -> list[list[Article]]:
        fields = self._scoring.fields
        return [list(read_articles(x, require_body=False, fields=fields)) for x, _ in made.values()]

    def _reads_title(self, system: System) -> bool:
        """Whether it reads the title to find phrases. None of our own tasks does."""
        if not system.task:
            return system.use_title
        data = self._configuration.data
        specs = data.catalogue.drawn(system.task)
        return any("title" in x.given and any(map(data.is_list, x.targets)) for x in specs)

    def _search(self, row: Row, train: bool) -> GridSearch:
        """Scores each point of a row's grid on dev, by the mean over its seeds and its corpora."""
        boards = {x: Scoreboard(dev, self._scoring) for x, dev in self._grid_articles(row).items()}
        preferred = self._predictions.selection.scores(row.system)
        scores = []
        for system in row.systems():
            by_corpus = []
            for corpus, board in boards.items():
                ids = {each.id for each in board.references}
                by_seed = self._read(self._predict(system, corpus, "dev", train))
                judged = [[each for each in written if each.id in ids] for written in by_seed]
                board.add(row.name, judged, None, use_title=self._reads_title(system))
                key, score = board.main_score(row.name, preferred)
                by_corpus.append(score)
            scores.append(fmean(by_corpus))
        return GridSearch(key, row.points(), scores)

    def _grid_articles(self, row: Row) -> dict[str, list[Article]]:
        """Returns by corpus the dev articles in the languages that all the grid is trained on.

        They are those of the table's corpora, unless the row is trained only on others.
        """
        selection, recipe = self._predictions.selection, self._configuration.recipe
        places = set.intersection(*(selection.grid_places(x, recipe(x).job) for x in row.systems()))
        found = {}
        for name, corpus in self._predictions.corpora.items():
            dev = self._predictions.articles(name, "dev") if "dev" in corpus.splits else []
            if articles := [article for article in dev if (name, article.language) in places]:
                found[name] = articles
        if not found:
            raise UserError(
                "A grid's best is chosen on dev, which has no article to score in a language that "
                "the row is trained on. Add some."
            )
        return {name: found[name] for name in found if name in self._boards} or found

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

    def _check_row(self, row: Row) -> None:
        if row.system.task and not (row.system.bindings or row.system.gin_files or row.grid):
            self._configuration.recipe(row.system)  # A mistake in shared settings stops the job.
        with self._recording_failure(row):
            if row.grid and not any("dev" in x.splits for x in self._predictions.corpora.values()):
                raise UserError("A grid's best is chosen on dev, which the corpus lacks.")
            for system in row.systems():
                check_system(system, self._configuration, self._fields)
            if row.system.predictions:
                check_files(row.system, self._predictions, self._boards, self._split, self._fields)
            if row.grid:
                self._grid_articles(row)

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
        names = (name or self._predictions.corpora[name].folder.name for name in self._boards)
        corpus, split = ", ".join(names), self._split
        part = "all the articles" if split == "all" else f"the {split} split"
        notes = [f"Scored on {part} of {corpus}.", self._settings.note]
        if split in ("train", "all") and any(row.system.learns for row in self.rows):
            notes.append("Rows that learn from the train split are scored on what they learned.")
            _logger.warning("%s", notes[-1])
        if split in ("dev", "all") and any(x.grid or x.system.tune_decoding for x in self.rows):
            notes.append(
                "Rows with a grid or tuning are scored on articles that chose their settings."
            )
            _logger.warning("%s", notes[-1])
        return list(filter(None, notes))


def _runs_behind(made: Mapping[str, _BySeed]) -> list[Run]:
    """Returns a row's run for each seed. Those write the predictions for every corpus."""
    return [run for _, run in next(iter(made.values())).values() if run]


def _may_write_phrases(system: System, data: Data) -> bool:
    if spec := data.catalogue.spec(system.task):
        return any(map(data.is_list, spec.targets))
    return system.method not in ("lead", "oracle")


def _checkpoint_notes(runs: Mapping[str, Sequence[Run]]) -> Iterator[str]:
    for name, by_seed in runs.items():
        for run in by_seed:
            if not run.has_its_best():
                note = (
                    f"{name}: an earlier release trained {run.path.name}, and did not keep its "
                    f"best checkpoint by {run.metric}. Delete that run to train it afresh."
                )
                _logger.warning("%s", note)
                yield note
