"""Which of a run's checkpoints is used."""

import dataclasses
import shutil
from pathlib import Path

import pytest

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.train.logs import logged_dev_scores
from tests.made import write_lines

STORED = Path(__file__).parents[1] / "jobs" / "run_v2" / "run"


def made_run(folder, steps, scores, extended_from=None):
    shutil.copy(STORED / "run.json", folder)
    for step in steps:
        (folder / f"checkpoint_{step}").mkdir()
        (folder / f"checkpoint_{step}" / "commit_success.txt").touch()
    run = RunFolder(folder)
    later = [{"from_step": extended_from, "TRAIN_STEPS": 9000}] if extended_from else []
    history = [*run.record.history, *later]
    run.write(dataclasses.replace(run.record, scores=scores, history=history))
    return RunFolder(folder)


@pytest.mark.parametrize(
    ("newest", "extended_from", "used"),
    [
        (210, None, 100),  # It stopped between two evaluations.
        (300, None, 100),  # It stopped while it was evaluating.
        (310, None, 310),  # It was resumed without evaluation.
        (210, 201, 210),  # It was extended, and has not been evaluated since.
        (210, 101, 100),
    ],
)
def test_scores_choose_unless_the_run_went_on_without_them(tmp_path, newest, extended_from, used):
    run = made_run(tmp_path, [100, 200, newest], {100: 9, 200: 5}, extended_from)
    assert run.best_step() == used
    run.prune(keep=1)
    assert run.steps() == [100, newest]


def test_a_stored_best_step_that_the_run_has_outgrown_is_not_used(tmp_path):
    run = made_run(tmp_path, [2, 100], {2: 9}, extended_from=3)
    run.record = dataclasses.replace(run.record, best_step=2)
    assert run.best_step() == 100


def test_lines_that_eval_once_added_to_a_runs_log_are_not_its_dev_scores(tmp_path):
    run = made_run(tmp_path, [1, 2, 3], {1: 9, 2: 5})
    on_dev = [{"step": 1, "m": 10}, {"step": 2, "m": 20}]
    on_test = [{"step": 1, "m": 99}, {"step": 3, "m": 99}]
    log = tmp_path / "inference_eval" / f"{run.spec.task}-metrics.jsonl"
    write_lines(log, [*on_dev, *on_test])
    assert logged_dev_scores(run, "m") == {1: 10, 2: 20}
