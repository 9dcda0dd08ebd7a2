"""A run that format version 1 wrote."""

import shutil
from pathlib import Path

import pytest

from tests.commands import predict, ringkas
from tests.made import read_lines

STORED = Path(__file__).parent / "run_v1"


def test_it_predicts_what_it_did():
    written = predict(STORED / "run", STORED / "corpus" / "train.jsonl")
    assert written == read_lines(STORED / "predictions.jsonl")


def test_it_trains_on_with_its_own_config(tmp_path):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    places = f"--gin.MODEL_DIR={run}", f"--gin.DATA_DIR={STORED / 'corpus'}"
    ringkas("train", f"--gin_file={run}/config.gin", *places, "--gin.TRAIN_STEPS=401")
    *_, before, after = read_lines(run / "metrics.jsonl")
    assert (before["step"], after["step"]) == (400, 401)
    assert after["loss"] == pytest.approx(before["loss"], rel=0.05)
