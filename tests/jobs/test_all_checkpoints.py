"""`ALL_CHECKPOINTS` prepares a split once, and uses each checkpoint with its own lengths."""

import dataclasses
import shutil

import pytest

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.eval import seqio_evaluation
from ringkas.jobs import Data, evaluate


@pytest.mark.parametrize(("later", "tokenised"), [(24, [24]), (16, [24, 16])])
def test_the_split_is_tokenised_once_for_each_length(
    learned, tmp_path, monkeypatch, later, tokenised
):
    run = RunFolder(shutil.copytree(learned[0], tmp_path / "run"))
    change = {"from_step": 101, "TASK_FEATURE_LENGTHS": {"inputs": 64, "targets": later}}
    run.write(dataclasses.replace(run.record, history=[*run.record.history, change]))
    registered, lengths = [], []

    def register(*arguments, original=Data.register):
        registered.append(original(*arguments))

    def task_evaluation(splits, groups, own_lengths, vocabulary, folder):
        lengths.append(own_lengths["targets"])

        def evaluation(engine, score, step):
            return {"lipkey_title": {"step": step}}

        evaluation.outputs = evaluation.groups = {}
        return evaluation

    monkeypatch.setattr(Data, "register", register)
    monkeypatch.setattr(seqio_evaluation, "TaskEvaluation", task_evaluation)
    data = Data("lipkey_title", learned[1])
    scores = evaluate(run.checkpoint(100), data, tmp_path / "out", all_checkpoints=True)
    assert len(registered) == 1 and lengths == tokenised
    assert scores == {
        "checkpoint_100": {"step": 100},
        "checkpoint_200": {"step": 200},
        "lipkey_title": {"step": 100},
    }
