"""An evaluation's folder says what it holds, and keeps other splits out."""

import shutil
from dataclasses import replace

import pytest
from etils import epath

from ringkas.errors import UserError
from ringkas.jobs.evaluation_record import Evaluation, record
from tests.commands import on_split, refusal, training
from tests.made import read_lines, write_lines

ON_TEST = Evaluation("evaluate", "mix", ["mix", "one"], "test", "/corpus", "abc", "/run", 2, {})
SCORES = "inference_eval/one-metrics.jsonl"


@pytest.fixture
def folder(tmp_path):
    record(epath.Path(tmp_path), ON_TEST)
    write_lines(tmp_path / SCORES, [{"step": 2}])
    return epath.Path(tmp_path)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"split": "dev"}, "from the test split, not from dev"),
        ({"split": "dev", "task": "one", "tasks": ["one"]}, "from the test split"),
        ({"data_dir": "/other", "corpus": "def"}, "from another corpus, /corpus"),
    ],
)
def test_other_articles_are_refused_until_the_file_is_gone(folder, changes, cause):
    with pytest.raises(UserError, match=cause):
        record(folder, replace(ON_TEST, **changes))
    assert len(read_lines(folder / "evaluations.jsonl")) == 1
    (folder / SCORES).unlink()
    record(folder, replace(ON_TEST, **changes))


def test_each_job_that_replaces_nothing_of_another_split_gets_one_line(folder):
    jobs = [
        replace(ON_TEST, step=4, data_dir="/moved"),
        replace(ON_TEST, split="dev", tasks=["two"]),
        replace(ON_TEST, split="dev", mode="predict"),
    ]
    for job in [ON_TEST, *jobs, jobs[-1]]:
        record(folder, job)
    assert [Evaluation(**x) for x in read_lines(folder / "evaluations.jsonl")] == [ON_TEST, *jobs]


def test_infer_keeps_another_splits_predictions(folder):
    record(folder, inference := replace(ON_TEST, mode="predict"))
    (folder / "one-predict.jsonl").touch()
    with pytest.raises(UserError, match="INFER_OUTPUT_DIR"):
        record(folder, replace(inference, split="dev"))


def test_scores_of_an_unknown_split_are_not_added_to(folder):
    (folder / "evaluations.jsonl").unlink()
    with pytest.raises(UserError, match="whose split is not recorded"):
        record(folder, ON_TEST)


def test_eval_and_train_keep_out_of_each_others_folders(learned, folder, tmp_path):
    run = shutil.copytree(learned[0], tmp_path / "run")
    assert "is the run folder" in refusal(*on_split("eval", run, run))
    assert "would replace" in refusal(*training(folder, learned[1], "lipkey_title"))
