"""Runs and exports that were stored in each format version."""

import json
import re
import shutil
from pathlib import Path

import pytest

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.checkpoints.weights import open_weights
from tests.commands import attempt, predict, ringkas
from tests.made import read_lines

STORED = Path(__file__).parent / "run_v1"
NEWEST = STORED.with_name("run_v3")


def test_it_predicts_what_it_did():
    written = predict(STORED / "run", STORED / "corpus" / "train.jsonl")
    assert written == read_lines(STORED / "predictions.jsonl")


def test_it_trains_on_with_its_own_config(tmp_path):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    places = f"--gin.MODEL_DIR={run}", f"--gin.DATA_DIR={STORED / 'corpus'}"
    command = "train", f"--gin_file={run}/config.gin", *places
    status, _, said = attempt(*command, "--gin.TRAIN_STEPS=401")
    assert status == 0 and "batches is packed, not grouped by length" in said
    *_, before, after = read_lines(run / "metrics.jsonl")
    assert (before["step"], after["step"]) == (400, 401)
    assert after["loss"] == pytest.approx(before["loss"], rel=0.05)
    history = json.loads((run / "run.json").read_text())["history"]
    assert [(entry["from_step"], entry["TRAIN_STEPS"]) for entry in history] == [
        (1, 400),
        (401, 401),
    ]
    assert (run / "config_until_400.gin").read_text() == (STORED / "run" / "config.gin").read_text()
    status, _, said = attempt(*command, "--gin.TRAIN_STEPS=402")
    assert status == 0 and "packed" not in said


def test_it_keeps_its_settings_when_nothing_is_trained(tmp_path):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    places = f"--gin.MODEL_DIR={run}", f"--gin.DATA_DIR={STORED / 'corpus'}"
    ringkas("train", f"--gin_file={run}/config.gin", *places, "--gin.LEARNING_RATE=1")
    assert (run / "config.gin").read_text() == (STORED / "run" / "config.gin").read_text()
    now, before = RunFolder(run), RunFolder(STORED / "run")
    assert (now.spec, now.record) == (before.spec, before.record)


def test_it_opens_without_the_commit_file_that_older_orbax_omits_on_a_disk(tmp_path):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    (run / "checkpoint_400" / "commit_success.txt").unlink()
    assert RunFolder(run).steps() == [400]


def test_a_field_that_a_run_lacks_takes_its_default(tmp_path):
    record = json.loads((STORED / "run" / "run.json").read_text())
    older = {key: value for key, value in record.items() if key not in ("translates", "scores")}
    (tmp_path / "run.json").write_text(json.dumps(older | {"newer": 1}))
    opened, whole = RunFolder(tmp_path), RunFolder(STORED / "run")
    assert (opened.spec, opened.record) == (whole.spec, whole.record)


@pytest.mark.parametrize("model", ["run", "int8"])
def test_format_version_3_and_its_export_predict_what_they_did(model):
    dtype = ["--dtype=float32"] if model == "run" else []
    lines = ringkas("predict", NEWEST / model, NEWEST / "corpus/train.jsonl", *dtype).splitlines()
    assert list(map(json.loads, lines)) == read_lines(NEWEST / "predictions.jsonl")
    assert json.loads(lines[0])["title"] == "Peña：₹5"


@pytest.mark.parametrize(
    ("folder", "stored", "expected"), [("run_v2", 3, None), ("run_v2", 2, 2), ("run_v3", 3, 3)]
)
def test_only_the_old_default_ban_becomes_the_new_default(tmp_path, folder, stored, expected):
    copy = shutil.copytree(STORED.with_name(folder), tmp_path / folder)
    for file in (copy / "run/run.json", copy / "int8/ringkas.json"):
        file.write_text(re.sub(r'(no_repeat_ngram": )\w+', rf"\g<1>{stored}", file.read_text()))
    (copy / "run/config.gin").write_text("summary/Decoding.no_repeat_ngram = 3\n")
    run, export = RunFolder(copy / "run"), open_weights(copy / "int8").spec
    assert run.spec.decoding["title"].no_repeat_ngram == expected
    assert run.record.settings_at(1)["title/Decoding.no_repeat_ngram"] == expected
    assert run.spec.decoding["summary"].no_repeat_ngram == stored  # The user set it.
    assert export.decoding["title"].no_repeat_ngram == expected
