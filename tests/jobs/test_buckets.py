"""In a bucket Orbax writes a checkpoint in place, and marks it as whole with a last file."""

import shutil
from pathlib import Path

import orbax.checkpoint as ocp
import pytest

from ringkas import log_files
from ringkas.checkpoints.run_folder import RunFolder
from ringkas.checkpoints.weights import open_weights
from ringkas.eval import seqio_evaluation
from ringkas.train import logs
from tests.commands import refusal, ringkas, train, training
from tests.made import read_lines
from tests.runs import assert_same_state

STORED = Path(__file__).parent / "run_v1" / "run"
IN_PLACE = ocp.path.atomicity.CommitFileTemporaryPath


def test_a_checkpoint_that_was_never_committed_is_ignored_and_written_again(
    learned, tmp_path, monkeypatch
):
    def job(name):
        steps = "--gin.TRAIN_STEPS=4", "--gin.CHECKPOINT_PERIOD=2"
        return training(tmp_path / name, learned[1], "lipkey_sampled_all", *steps)

    def die_at(step):
        async def finalize(path):
            if path.get().name == f"checkpoint_{step}":
                (path.get() / "manifest.ocdbt").unlink()
                raise RuntimeError("The machine is gone.")
            await commit(path)

        with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="gone"):
            patch.setattr(IN_PLACE, "finalize", finalize)
            ringkas(*job("run"))
        assert (run / f"checkpoint_{step}").is_dir()

    run, articles, commit = tmp_path / "run", learned[1] / "dev.jsonl", IN_PLACE.finalize
    defaults = ocp.path.atomicity_defaults
    monkeypatch.setattr(defaults, "get_default_temporary_path_class", lambda *_, **__: IN_PLACE)
    die_at(2)
    assert "no checkpoint yet" in refusal("predict", run, articles)
    die_at(4)
    assert open_weights(run).step == 2
    assert "not written to the end" in refusal("predict", run / "checkpoint_4", articles)
    for name in ("run", "undisturbed"):
        ringkas(*job(name))
    assert_same_state(run, tmp_path / "undisturbed")
    assert not list(run.glob("damaged_*"))


def test_a_job_that_logs_as_in_a_bucket_ends_with_whole_logs(learned, tmp_path, monkeypatch):
    """TensorStore and SeqIO would reach for a real bucket, so only the logs take it for one."""
    for module in (log_files, logs, seqio_evaluation):
        monkeypatch.setattr(module, "is_remote", lambda path: True)
    for steps in (2, 3):
        train(
            tmp_path,
            learned[1],
            "lipkey_title",
            "--gin.EVAL_PERIOD=1",
            f"--gin.TRAIN_STEPS={steps}",
        )
    for name in ("metrics", "dev_loss", "inference_eval/lipkey_title-metrics"):
        assert [line["step"] for line in read_lines(tmp_path / f"{name}.jsonl")] == [1, 2, 3]
    assert not list(tmp_path.rglob("*.parts"))
    assert len(list(tmp_path.glob("inference_eval/lipkey_title/events*"))) == 3


@pytest.fixture
def stored(bucket, tmp_path):
    """The local folder of a run in the bucket, with checkpoints at steps 400, 500 and 600."""
    folder = shutil.copytree(STORED, tmp_path / "bucket" / "run")
    for step in (500, 600):
        shutil.copytree(folder / "checkpoint_400", folder / f"checkpoint_{step}")
    return folder


def test_a_bucket_holds_the_checkpoints_that_have_a_commit_file(bucket, stored):
    (stored / "checkpoint_600" / "commit_success.txt").unlink()
    weights = open_weights(bucket / "run")
    run, step = weights.run, weights.step
    assert step == 500
    run.remove_leftovers()
    assert sorted(x.name for x in stored.glob("check*")) == ["checkpoint_400", "checkpoint_500"]


def test_a_checkpoint_half_deleted_from_a_bucket_does_not_count(bucket, stored, monkeypatch):
    def fail(*arguments, **options):
        raise OSError("The connection is gone.")

    run = RunFolder(bucket / "run")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="gone"):
        patch.setattr(type(bucket), "rmtree", fail)
        run.prune(keep=2)
    assert run.steps() == [500, 600]
    run.remove_leftovers()
    run.prune(keep=1)
    assert [x.name for x in stored.glob("*_?00")] == ["checkpoint_600"]


@pytest.mark.parametrize("path", ["s3://made-up/a", "az://made-up/a", "ftp://made-up/a"])
@pytest.mark.parametrize("macro", ["MODEL_DIR", "DATA_DIR"])
def test_a_scheme_that_cannot_be_opened_is_refused_by_name(tmp_path, macro, path):
    job = training(tmp_path, "ringkas/sample", "lipkey_title", f"--gin.{macro}={path}")
    said = refusal(*job)
    assert path in said and "gs://" in said
