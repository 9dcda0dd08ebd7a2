"""An experiment folder and its training runs. Files are named by hashes, so the folder can move."""

import collections
import json
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import filelock
from etils import epath

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.checkpoints.training_record import best_of
from ringkas.corpus import Article, write_articles
from ringkas.errors import UserError
from ringkas.eval.comparison.report_files import output_folder
from ringkas.eval.comparison.results import TASK_CURVES, Curves
from ringkas.files import check_format_version, file_digest, is_remote, write_text
from ringkas.jobs import restart
from ringkas.jobs.experiments import processes
from ringkas.jobs.experiments.configuration import Recipe, recorded_settings
from ringkas.jobs.experiments.hashing import hash_articles, hash_json
from ringkas.log_files import read_log
from ringkas.migrations import upgrade_experiment
from ringkas.train.logs import DevLossLog, logged_dev_scores

FORMAT_VERSION = 1
_logger = logging.getLogger(__name__)


class ExperimentFolder:
    """Knows where everything lies. Nothing is written before `create`."""

    def __init__(self, path: epath.PathLike) -> None:
        self.path = output_folder(path)
        self._marker = self.path / "experiment.json"
        self._stored: dict[str, Any] = {}
        try:
            if self._marker.exists():
                self._stored = json.loads(self._marker.read_bytes())
                check_format_version(self._marker, self._stored["format_version"], FORMAT_VERSION)
        except (ValueError, LookupError, TypeError) as error:
            raise UserError(
                f"{self._marker} is damaged, or is not ours. Delete it, or choose another --output."
            ) from error
        self._current = {"format_version": FORMAT_VERSION, **self._stored}
        upgrade_experiment(self._current, [run.name for run in self.path.glob("runs/*")])
        self.older_runs: list[str] = self._current["older_runs"]

    def create(self) -> None:
        if self._current != self._stored:
            write_text(self._marker, json.dumps(self._current) + "\n")

    def run(self, task: str, key: str) -> epath.Path:
        return self.path / "runs" / f"{_file_name(task)}-{key}"

    def extracted(self, method: str, key: str) -> epath.Path:
        return self.path / "extracted" / f"{_file_name(method)}-{key}.jsonl"

    def report(self, name: str) -> epath.Path:
        return self.path / "reports" / _file_name(name)

    def store_input(self, articles: Sequence[Article]) -> epath.Path:
        """Stores the articles that a network will read, and returns their file."""
        path = self.path / "inputs" / f"{hash_articles(articles)}.jsonl"
        _store_articles(articles, path)
        return path

    def store_corpus(self, splits: Mapping[str, Sequence[Article]]) -> epath.Path:
        """Stores a corpus to train on, and returns its folder."""
        keys = {split: hash_articles(articles) for split, articles in splits.items()}
        folder = self.path / "corpora" / hash_json(keys)
        for split, articles in splits.items():
            _store_articles(articles, folder / f"{split}.jsonl")
        return folder

    def relative(self, path: epath.Path) -> str:
        return str(path.relative_to(self.path))


def is_stored(path: epath.Path, count: int) -> bool:
    """Whether `path` holds its `count` articles undamaged. If not, it has to be written."""
    if not path.exists():
        return False
    if (checksum := _checksum_file(path)).exists():
        is_intact = checksum.read_bytes() == file_digest(path).hex().encode()
    else:  # From a release without checksums, or from a job killed just before it wrote one.
        try:
            is_intact = len(list(map(json.loads, path.read_bytes().splitlines()))) == count
        except ValueError:
            is_intact = False
    if not is_intact:
        _logger.warning("%s is damaged, so it is made again.", path)
    return is_intact


def store(path: epath.Path, count: int, write: Callable[[], object]) -> bool:
    """Calls `write`, unless `path` holds its `count` articles already. Returns whether it did."""
    must_write = not is_stored(path, count)
    if must_write:
        write()
    if must_write or not _checksum_file(path).exists():
        write_text(_checksum_file(path), file_digest(path).hex())
    return must_write


def _store_articles(articles: Sequence[Article], path: epath.Path) -> None:
    store(path, len(articles), lambda: write_articles(articles, path, bodies=True))


def _checksum_file(path: epath.Path) -> epath.Path:
    return path.parent / f".{path.name}.sha256"


def _file_name(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name)[:60]


class NotTrained(UserError):
    """A row needs an unfinished run, and the caller has forbidden training."""


@dataclass(frozen=True)
class Run:
    """A training run that an experiment needs. It may not have started yet."""

    path: epath.Path
    recipe: Recipe
    fingerprint: str  # Of its corpora.
    has_dev: bool
    metric: str | None = None  # What picks its checkpoint, if it was trained to go by another.

    def command(self) -> list[str]:
        """Returns the command that trains it. Its settings are frozen in the run's `job.gin`."""
        write_text(self.path / "job.gin", self.recipe.gin_text)
        paths, data_dir = self.recipe.search_paths, self.recipe.job.data.data_dir
        return [
            "ringkas",
            "train",
            f"--gin_file={self.path / 'job.gin'}",
            *([f"--gin_search_paths={','.join(paths)}"] if paths else []),
            *([_path_macro("DATA_DIR", data_dir)] if data_dir else []),
            _path_macro("MODEL_DIR", str(self.path)),
        ]

    def finish(self, *, train: bool) -> None:
        """Trains the run to its end, or waits for another job that is already training it."""
        while True:
            if self._is_busy():
                if not train:
                    raise NotTrained(f"Another job is still training {self.path.name}.")
                _logger.info("Waiting for the job that is training in %s.", self.path)
                with self._lock():
                    pass
            if self.is_finished():
                return
            if not train and not self._has_last_step():
                raise NotTrained(f"{self.path.name} is not trained yet. Leave out --collect.")
            _logger.info("Training in %s.", self.path)
            try:
                processes.run_command(self.command()[1:])
            except UserError:
                if not self._is_busy():
                    raise
            else:
                self._open_checked()
                return

    def is_finished(self) -> bool:
        if not (run := self._open_checked()):
            return False
        training, record = self.recipe.job.training, run.record
        if training.patience and record.evaluations_without_gain() >= training.patience:
            return True
        last = record.schedule["steps"]
        is_evaluated = training.eval_period and self.has_dev
        return last in run.steps() and (last in record.scores or not is_evaluated)

    def checkpoint(self) -> epath.Path:
        """Returns the checkpoint to predict with."""
        run = RunFolder(self.path)
        return run.checkpoint(best_of(self._merits(run), run.steps()) or run.best_step())

    def has_its_best(self) -> bool:
        """Whether the checkpoint that is the best by `metric` has been kept."""
        if not self.metric:
            return True
        run = RunFolder(self.path)
        merits = self._merits(run)
        return best_of(merits, merits) in run.steps()

    def _merits(self, run: RunFolder) -> dict[int, float]:
        scores = logged_dev_scores(run, self.metric) if self.metric else {}
        return {step: score for step, score in scores.items() if score is not None}

    def curves(self) -> Curves:
        """Returns the training loss, the scores and the loss on dev, and each task's curves."""
        if not (log := self.path / "metrics.jsonl").exists():
            return Curves({}, {}, {})
        run = RunFolder(self.path)
        own = {step: score for step, score in run.record.scores.items() if score is not None}
        dev = self._merits(run) or own
        logged: dict[str, dict[int, float]] = collections.defaultdict(dict)
        for line in read_log(log):
            for key, value in line.items():
                logged[key][line["step"]] = value
        by_task = {key: x for key, x in logged.items() if key.partition("/")[0] in TASK_CURVES}
        return Curves(logged["loss"], dev, DevLossLog(run).read(run.spec.task), by_task)

    def _has_last_step(self) -> bool:
        """Whether the last checkpoint exists, so that at most its evaluation is missing."""
        run = restart.earlier_run(self.path)
        return bool(run and run.record.schedule["steps"] in run.steps())

    def _open_checked(self) -> RunFolder | None:
        """Opens the run if it has started. Refuses one whose command or corpus was edited."""
        if not (run := restart.earlier_run(self.path)):
            return None
        wanted = self.recipe.settings
        found = recorded_settings(self.path / "config.gin", self.recipe.search_paths)
        changed = [key for key in sorted({*wanted, *found}) if wanted.get(key) != found.get(key)]
        if run.record.origin["corpus"] not in (None, self.fingerprint):
            changed.append("corpus")
        if changed:
            raise UserError(
                f"{self.path} was trained with another {', '.join(changed)} than the experiment's. "
                "Move that folder away, and give any changes to `ringkas experiment` itself."
            )
        return run

    def _lock(self) -> filelock.BaseFileLock:
        return filelock.FileLock(str(self.path / ".lock"))

    def _is_busy(self) -> bool:
        if is_remote(self.path) or not self.path.exists():
            return False
        try:
            with self._lock().acquire(timeout=0):
                return False
        except filelock.Timeout:
            return True


def _path_macro(name: str, path: str) -> str:
    """Returns the flag that sets a path, quoted for gin only if gin would strip or split it."""
    return f"--gin.{name}={path if path == path.strip() and path.isprintable() else repr(path)}"
