import json
import shutil

import pytest

from ringkas.jobs import prepared_tasks
from ringkas.tasks.cache_folder import cache_folder
from tests.commands import attempt, finish, refusal, ringkas, start, training
from tests.made import SHORT, read_lines
from tests.runs import assert_same_state

TENSORFLOW = ("tensorflow", "seqio", "tensorflow_datasets")
_UNINSTALL = """
from importlib import metadata
installed = metadata.version
metadata.version = lambda x: installed("absent" if x.startswith(("tensorflow", "seqio")) else x)
"""


def test_predict_and_score_need_no_tensorflow(learned, tmp_path):
    run, corpus = learned
    articles, output = corpus / "test.jsonl", tmp_path / "written.jsonl"
    command = "predict", run, articles, "--dtype=float32", "--output", output
    finish(start(*command, blocked=TENSORFLOW))
    assert [line["title"] for line in read_lines(output)] == [each["title"] for each in SHORT]
    blocked = (*TENSORFLOW, "jax")
    scores, _ = finish(start("score", output, "--references", articles, "--json", blocked=blocked))
    assert json.loads(scores)["summary/rougeL"] == 100
    assert "predict" in finish(start("--help", blocked=blocked))[0]


def test_a_corpus_prepared_elsewhere_trains_alike_without_tensorflow(
    learned, tmp_path, monkeypatch
):
    def job(run, corpus):
        mixture = "--gin.MIXTURES={'mine': {'lipkey_title': 1, 'lipkey_multitask_all': 2}}"
        return training(tmp_path / run, corpus, "mine", mixture)

    compiled = cache_folder("compiled")
    monkeypatch.setenv("RINGKAS_CACHE", str(tmp_path / "here"))
    _, _, said_here = attempt(*job("with", learned[1]))
    for name in ("tasks", "tokens"):
        shutil.copytree(tmp_path / "here" / name, tmp_path / "there" / name)
    (tmp_path / "there" / "compiled").symlink_to(compiled)
    monkeypatch.setenv("RINGKAS_CACHE", str(tmp_path / "there"))
    corpus = shutil.copytree(learned[1], tmp_path / "moved")
    _, said_there = finish(start(*job("without", corpus), blocked=TENSORFLOW, before=_UNINSTALL))
    assert_same_state(tmp_path / "with", tmp_path / "without")
    notices = [line for line in said_here.splitlines() if "of the draws" in line]
    assert len(notices) == 2 and set(notices) <= set(said_there.splitlines())


@pytest.mark.parametrize(
    "change",
    [
        "--gin.EVAL_PERIOD=1",
        "--gin.TASK_FEATURE_LENGTHS={'inputs': 48}",
        "--gin.MARKER_IN_SOURCE=True",
        "--gin.LOSS_WEIGHTS={'title': 0}",
        "--gin.DATA_DIR=ringkas/sample",
    ],
)
def test_a_job_that_differs_from_the_prepared_one_asks_for_seqio(
    learned, tmp_path, monkeypatch, change
):
    job = training(tmp_path, learned[1], "lipkey_multitask_all")
    ringkas(*job, "--dry-run")
    monkeypatch.setattr(prepared_tasks, "has_seqio", lambda: False)
    ringkas(*job, "--dry-run", "--gin.BATCH_SIZE=2", "--gin.RANDOM_SEED=1")
    assert "needs TensorFlow and SeqIO" in refusal(*job, change)
