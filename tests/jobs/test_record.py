"""`run.json` and `config.gin` say how the weights were trained, whatever a later job asks for."""

import json
import shutil

import pytest

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.checkpoints.weights import open_weights
from tests.commands import attempt, refusal, ringkas, training
from tests.made import read_lines, write_lines

SHORTER = "--gin.TASK_FEATURE_LENGTHS={'inputs': 64, 'targets': 16}"


def job(run, corpus, *more):
    steps = "--gin.TRAIN_STEPS=2", "--gin.EVAL_PERIOD=1", "--gin.Training.keep_checkpoints=9"
    return training(run, corpus, "lipkey_title", *steps, *more)


def record(run):
    return [(run / name).read_text() for name in ("run.json", "config.gin")]


@pytest.fixture(scope="module")
def finished(learned, tmp_path_factory):
    run = tmp_path_factory.mktemp("finished")
    ringkas(*job(run, learned[1]))
    return run


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("--gin.LEARNING_RATE=0.1", "LEARNING_RATE is 0.1, not 0.0005"),
        (SHORTER, "TASK_FEATURE_LENGTHS is"),
        ("--gin.title/Decoding.beam_size=1", "title/Decoding.beam_size is 1, not 4"),
    ],
)
def test_a_finished_run_refuses_other_settings(learned, finished, run, flag, expected):
    assert expected in refusal(*job(run, learned[1], flag))
    assert record(run) == record(finished)


def test_fewer_steps_than_were_trained_change_nothing(learned, finished, run):
    ringkas(*job(run, learned[1], "--gin.TRAIN_STEPS=1"))
    assert record(run) == record(finished)


def test_a_change_is_recorded_with_its_step_and_holds_only_from_there(learned, finished, run):
    changes = "--gin.TRAIN_STEPS=3", "--gin.LEARNING_RATE=0.1", SHORTER, "--gin.EVAL_PERIOD=0"
    ringkas(*job(run, learned[1], *changes))
    first, later = json.loads(record(run)[0])["history"]
    assert first["LEARNING_RATE"] == 5e-4
    lengths = {"TASK_FEATURE_LENGTHS": {"inputs": 64, "targets": 16}}
    assert later == {"from_step": 3, "TRAIN_STEPS": 3, "LEARNING_RATE": 0.1} | lengths
    assert (run / "config_until_2.gin").read_text() == record(finished)[1]
    assert RunFolder(run).best_step() == 3  # It was extended without evaluation.
    assert json.loads(record(run)[0])["best_step"] is None
    for step, length in ((2, 24), (3, 16)):
        opened = open_weights(run / f"checkpoint_{step}")
        assert opened.spec.lengths["targets"] == length


def test_a_change_that_reached_no_checkpoint_is_forgotten(learned, finished, run):
    diverging = "--gin.TRAIN_STEPS=6", "--gin.LEARNING_RATE=1e30", "--gin.EVAL_PERIOD=0"
    assert "not finite" in refusal(*job(run, learned[1], *diverging))
    ringkas(*job(run, learned[1]))
    assert RunFolder(run).record == RunFolder(finished).record


def test_another_best_metric_is_compared_with_its_own_earlier_values(learned, run):
    log = run / "inference_eval" / "lipkey_title-metrics.jsonl"
    write_lines(log, [line | {"title/rouge2": 102 - line["step"]} for line in read_lines(log)])
    ringkas(*job(run, learned[1], "--gin.TRAIN_STEPS=3", "--gin.Training.best_metric=title/rouge2"))
    described = RunFolder(run).record
    assert described.scores == {1: 101, 2: 100, 3: read_lines(log)[-1]["title/rouge2"]}
    assert described.best_step == 1


def test_with_best_mode_min_the_lowest_score_is_the_best_and_is_kept(learned, run):
    log = run / "inference_eval" / "lipkey_title-metrics.jsonl"
    write_lines(log, [line | {"title/rouge1": line["step"] - 9} for line in read_lines(log)])
    flags = "--gin.Training.best_mode=min", "--gin.Training.keep_checkpoints=1"
    status, _, said = attempt(*job(run, learned[1], "--gin.TRAIN_STEPS=3", *flags))
    assert status == 0 and "the lowest title/rouge1 on dev" in said
    after = RunFolder(run)
    assert (after.best_step(), after.steps()) == (1, [1, 3])
    assert after.record.evaluations_without_gain() == 2
