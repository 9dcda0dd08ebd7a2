"""What stops a run, and what a restart finds. Each leaves the last good checkpoint as it was."""

import errno
import json
import resource
import shutil
from pathlib import Path

import pytest

from ringkas import log_files
from ringkas.checkpoints import run_folder
from ringkas.checkpoints.run_folder import RunFolder
from ringkas.devices import memory
from tests.commands import attempt, refusal, ringkas, training
from tests.made import SHORT, read_lines, short_corpus
from tests.made_models import tiny_mbart
from tests.runs import assert_same_state, logged_steps


def job(run, corpus, *more):
    steps = "--gin.TRAIN_STEPS=4", "--gin.CHECKPOINT_PERIOD=2"
    return training(run, corpus, "lipkey_sampled_all", *steps, *more)


def checkpoints(run):
    """The files of the whole checkpoints. A failed save's threads may still write beside them."""
    return {path: path.read_bytes() for path in run.glob("checkpoint_?/**/*") if path.is_file()}


@pytest.fixture(scope="module")
def finished(learned, tmp_path_factory):
    run = tmp_path_factory.mktemp("finished")
    ringkas(*job(run, learned[1]))
    return run


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


@pytest.fixture
def refused(learned, run):
    """The message for a job that goes on with `run`."""

    def message(*more):
        before = checkpoints(run)
        assert before
        said = refusal(*job(run, learned[1], "--gin.TRAIN_STEPS=6", *more))
        assert checkpoints(run) == before
        return said

    return message


def test_a_loss_that_is_not_finite_stops_the_run(refused):
    assert "not finite at step 6" in refused("--gin.LEARNING_RATE=1e30")


def test_a_checkpoint_that_does_not_fit_on_the_disk_stops_the_run(refused):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        said = refused()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Could not write checkpoint_6" in said
    assert "free some space" in said


def test_a_failed_save_gives_its_space_back(refused, run, monkeypatch):
    def fail_halfway(path, _):
        partial = Path(f"{path}.orbax-checkpoint-tmp")
        partial.mkdir()
        (partial / "weights").write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(run_folder, "start_saving", fail_halfway)
    assert "Could not write checkpoint_6" in refused()
    assert not list(run.glob("checkpoint_6*"))


def test_a_full_disk_under_the_logs_stops_the_run(refused, run, monkeypatch):
    monkeypatch.setattr(log_files, "write_text", lambda _, text: Path("/dev/full").write_text(text))
    assert "Could not write the logs" in refused()
    assert logged_steps(run) == [1, 2, 4]


def test_too_little_memory_names_only_the_settings_that_help(refused, monkeypatch):
    monkeypatch.setattr(memory, "host_memory", lambda: 10**6)
    said = refused()
    assert "too little memory" in said and "adafactor" in said
    # The state alone is too large, the weights are random, and the vocabulary is only bytes.
    for useless in ("NUM_", "rematerialise", "LENGTHS", "LORA", "TRIM", "XLA_"):
        assert useless not in said


@pytest.mark.parametrize(
    ("flag", "what"),
    [
        ("--gin.INITIAL_CHECKPOINT_PATH=google/flan-t5-small", "model"),
        ("--gin.T5Config.mlp_dim=64", "network ({'mlp_dim': 256}, not {'mlp_dim': 64})"),
        ("--gin.Model.vocabulary=google/flan-t5-small", "vocabulary"),
        ("--gin.MIXTURE_OR_TASK_NAME=lipkey_title", "task"),
        ("--gin.Optimizer.name=adafactor", "optimizer"),
    ],
)
def test_a_restart_with_another_setting_is_refused(refused, flag, what):
    assert f"holds a run with another {what}" in refused(flag)


def test_a_restart_needs_the_same_corpus_wherever_it_lies(learned, refused, run, tmp_path):
    assert "another corpus" in refused(f"--gin.DATA_DIR={short_corpus(tmp_path / 'b', SHORT[1:])}")
    ringkas(*job(run, shutil.copytree(learned[1], tmp_path / "moved")))


def test_a_format_from_the_future_is_refused(learned, refused, run):
    record = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(record | {"format_version": 99}))
    assert "format version 99" in refused()
    assert "Upgrade ringkas" in refusal("predict", run, learned[1] / "dev.jsonl")


def largest_file(folder):
    return max((p for p in folder.rglob("*") if p.is_file()), key=lambda p: p.stat().st_size)


def flip_a_bit(data):
    return data[:9000] + bytes([data[9000] ^ 1]) + data[9001:]


@pytest.mark.parametrize("damage", [flip_a_bit, lambda data: data[:99]], ids=["bit", "cut"])
def test_a_damaged_newest_checkpoint_is_kept_aside_and_redone(learned, finished, run, damage):
    file = largest_file(run / "checkpoint_4")
    file.write_bytes(content := damage(file.read_bytes()))
    status, _, said = attempt(*job(run, learned[1]))
    assert status == 0
    assert "Going back to step 2" in said
    assert (run / "damaged_4" / file.relative_to(run / "checkpoint_4")).read_bytes() == content
    assert_same_state(run, finished)
    assert logged_steps(run) == logged_steps(finished)


def test_with_no_whole_checkpoint_nothing_is_touched(learned, refused, run):
    for step in (2, 4):
        (run / f"checkpoint_{step}" / "manifest.ocdbt").unlink()
    assert "Every checkpoint" in refused()
    assert "damaged or incomplete" in refusal("predict", run, learned[1] / "dev.jsonl")


def test_more_steps_extend_a_run_and_say_what_the_rate_does(learned, run):
    status, _, said = attempt(*job(run, learned[1], "--gin.TRAIN_STEPS=6"))
    assert status == 0
    # Of 5e-4 after one step of warm-up: a quarter at step 4 of 4, and a third at step 5 of 6.
    assert "goes from 0.000125 to 0.000167" in said
    assert logged_steps(run) == [1, 2, 4, 6]


def test_a_run_that_gains_nothing_stops_early_and_stays_stopped(learned, tmp_path):
    flags = "--gin.LEARNING_RATE=0", "--gin.EVAL_PERIOD=2", "--gin.Training.patience=2"
    start = f"--gin.INITIAL_CHECKPOINT_PATH={learned[0]}", "--gin.TRAIN_STEPS=50"
    for _ in range(2):
        ringkas(*training(tmp_path, learned[1], "lipkey_title", *flags, *start))
        assert RunFolder(tmp_path).steps()[-1] == 6
    scores = read_lines(tmp_path / "inference_eval" / "lipkey_title-metrics.jsonl")
    assert [line["step"] for line in scores] == [2, 4, 6]


def test_a_dry_run_shows_the_plan_and_reads_no_weights(learned, tmp_path):
    (tmp_path / "model").mkdir()
    tiny_mbart(tmp_path / "model", encoder_layers=1)
    (tmp_path / "model" / "pytorch_model.bin").unlink()
    start = f"--gin.INITIAL_CHECKPOINT_PATH={tmp_path / 'model'}", "--dry-run"
    shown = ringkas(*training(tmp_path / "run", learned[1], "lipkey_summary_given_title", *start))
    for expected in ("parameters", "1 data x 1 model", "memory per device", "2.00", "'[TITLE] "):
        assert expected in shown
    assert not (tmp_path / "run").exists()


def test_a_failed_prediction_leaves_the_output_and_the_input_alone(learned, tmp_path):
    articles, output = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    articles.write_text(text := json.dumps(SHORT[0]) + "\n{broken\n")
    output.write_text("earlier")
    assert "line 2" in refusal("predict", learned[0], articles, "--output", output)
    assert "also an input" in refusal("predict", learned[0], articles, "--output", articles)
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == [text, "earlier"]
