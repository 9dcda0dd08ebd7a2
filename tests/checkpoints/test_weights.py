"""What a name or path is taken for."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.checkpoints.weights import is_ours, open_weights
from ringkas.errors import UserError
from ringkas.jobs import Data, Model, Optimizer, Training
from ringkas.jobs.job import Job
from ringkas.jobs.restart import check_origin
from ringkas.models import T5Config
from tests.commands import finish, start

STORED = Path(__file__).parents[1] / "jobs" / "run_v3"


@pytest.mark.parametrize(
    ("files", "name", "source"),
    [
        (["a/run.json"], "a", "RunWeights"),
        (["a/run.json", "a/checkpoint_2/checkpoint"], "a/checkpoint_2", "RunWeights"),
        (["a/ringkas.json", "a/config.json"], "a", "Export"),
        (["a/checkpoint_2/checkpoint"], "a", "T5XWeights"),
        (["a/checkpoint_2/state/_METADATA"], "a/checkpoint_2", "T5XWeights"),
        (["a/config.json", "a/checkpoint"], "a", "TransformersWeights"),
        ([], "owner/model@v1", "TransformersWeights"),
        (["owner/other/config.json"], "owner/model", "TransformersWeights"),
    ],
)
def test_each_kind_of_folder_or_name_has_its_source(tmp_path, monkeypatch, files, name, source):
    monkeypatch.chdir(tmp_path)
    for file in map(Path, files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    if source == "Export":
        shutil.copytree(STORED / "int8", name, dirs_exist_ok=True)
    assert type(open_weights(name)).__name__ == source


def test_a_misspelt_run_is_not_sought_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not is_ours("runs/titel")
    with pytest.raises(UserError, match="runs/titel does not exist"):
        open_weights("runs/titel", ours=True)
    Path("runs/title").mkdir(parents=True)
    Path("runs/title/run.json").touch()
    with pytest.raises(UserError, match=r"runs/titel does not exist.* or a model on the hub"):
        open_weights("runs/titel")


def test_a_run_and_its_export_have_one_spec_and_one_vocabulary():
    run, export = open_weights(STORED / "run"), open_weights(STORED / "int8")
    assert (export.spec, export.step) == (run.spec, 200)
    assert export.vocabulary.description == run.vocabulary.description
    assert run.location == str(STORED / "run" / "checkpoint_200")


def test_an_older_run_that_was_saved_again_as_format_3_keeps_its_guards(tmp_path):
    stored = json.loads((STORED.with_name("run_v1") / "run" / "run.json").read_text())
    history = [{"from_step": 1, "TASK_FEATURE_LENGTHS": stored["lengths"]}]
    saved_again = stored | {"format_version": 3, "history": history}
    (tmp_path / "run.json").write_text(json.dumps(saved_again))
    run = RunFolder(tmp_path)
    assert run.record.settings_at(1)["batches"] == "grouped by length"
    origin = stored["origin"]
    model = Model(origin["model"], T5Config(**origin["network"]), origin["vocabulary"])
    job = Job(model, Data(origin["task"]), Training(1), Optimizer(origin["optimizer"]))
    check_origin(run, job)
    with pytest.raises(UserError, match=r"another MARKER_IN_SOURCE \(False, not True"):
        check_origin(run, dataclasses.replace(job, data=Data(job.data.task, marker_in_source=True)))


def test_a_run_opens_whatever_an_editor_made_of_its_config(tmp_path):
    shutil.copy(STORED / "run" / "run.json", tmp_path)
    (tmp_path / "config.gin").write_bytes("# Peña's run".encode("cp1252"))
    assert RunFolder(tmp_path).spec == RunFolder(STORED / "run").spec


@pytest.mark.parametrize("use", [lambda x: x.config, lambda x: x.read(), lambda x: x.load(None)])
def test_an_export_gives_no_network_to_train_or_evaluate(use):
    with pytest.raises(UserError, match="can only predict and serve"):
        use(open_weights(STORED / "int8"))


def test_an_exports_spec_needs_no_jax():
    code = "from ringkas.checkpoints.weights import open_weights as o; print(o(sys.argv[1]).step)"
    output, _ = finish(start(STORED / "int8", blocked=["jax", "flax"], code=code))
    assert output == "200\n"
