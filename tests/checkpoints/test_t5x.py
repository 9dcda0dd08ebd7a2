import shutil

import jax
import numpy as np
import pytest

from ringkas.checkpoints.weights import open_weights
from ringkas.errors import UserError
from ringkas.jobs import Data, Model
from ringkas.jobs.new_run import NewRun
from ringkas.models.network import param_shapes
from tests.accelerators import CONFIG
from tests.commands import refusal, train, training
from tests.made import short_corpus


@pytest.mark.parametrize("kind", ["native", "orbax", "ocdbt"])
def test_each_format_gives_t5xs_logits(shared, kind):
    folder = shared / "fixtures" / "t5x"
    config, params = open_weights(folder / kind / "checkpoint_7").read()
    assert open_weights(folder / kind).config == config
    expected = np.load((folder / kind if kind == "ocdbt" else folder) / "expected.npz")
    source, read = expected["encoder_input_tokens"], expected["decoder_input_tokens"]
    positions = np.broadcast_to(np.arange(read.shape[1]), read.shape)
    logits = jax.jit(config.build().apply)({"params": params}, source, source > 0, read, positions)
    assert np.abs(logits - expected["logits"])[expected["decoder_target_tokens"] > 0].max() < 1e-4


@pytest.mark.parametrize("kind", ["native", "orbax", "ocdbt"])
def test_a_checkpoints_step_is_found_under_any_name(shared, tmp_path, kind):
    folder = shared / "fixtures" / "t5x" / kind
    renamed = shutil.copytree(folder / "checkpoint_7", tmp_path / "weights")
    steps = [open_weights(each).pretraining_steps for each in (folder, renamed)]
    assert steps == [7, 7]


def test_a_run_starts_from_one_with_the_model_files_vocabulary(shared, tmp_path):
    start = shared / "fixtures" / "t5x" / "native" / "checkpoint_7"
    flags = f"--gin.INITIAL_CHECKPOINT_PATH={start}", "--gin.LEARNING_RATE=0"
    said = train(tmp_path / "run", short_corpus(tmp_path / "corpus"), "lipkey_title", *flags)
    assert "embeds 128 tokens, and the vocabulary has 259" in said
    ours, theirs = open_weights(tmp_path / "run").read()[1], open_weights(start).read()[1]
    jax.tree.map(np.testing.assert_array_equal, ours["encoder"], theirs["encoder"])


@pytest.mark.parametrize(
    ("gin", "setting", "kept"),
    [
        ("MIXTURE_OR_TASK_NAME = 'lipkey_sampled_all'", None, True),
        ("MIXTURE_OR_TASK_NAME = 'c4_v220_span_corruption'", None, False),
        ("", True, True),
        ("import ringkas", False, False),
    ],
)
def test_markers_that_t5x_trained_are_kept(tmp_path, monkeypatch, gin, setting, kept):
    (tmp_path / "checkpoint_7").mkdir()
    (tmp_path / "checkpoint_7" / "checkpoint").touch()
    (tmp_path / "config.gin").write_text(gin)
    shapes, random = param_shapes(CONFIG.build()), np.random.default_rng(0)
    saved = jax.tree.map(lambda x: random.normal(size=x.shape), shapes)
    monkeypatch.setattr("ringkas.checkpoints.t5x._load", lambda *_: (CONFIG, saved))
    model = Model(str(tmp_path / "checkpoint_7"), trained_markers=setting)
    *_, loaded = NewRun(model, Data()).load_weights()
    assert jax.tree.all(jax.tree.map(np.array_equal, loaded, saved)) == kept


def test_a_missing_array_is_named(shared, tmp_path):
    skip = shutil.ignore_patterns("target.encoder.encoder_norm.scale")
    copy = shutil.copytree(shared / "fixtures" / "t5x" / "native", tmp_path / "a copy", ignore=skip)
    with pytest.raises(UserError, match=r"target\.encoder\.encoder_norm\.scale"):
        open_weights(copy).read()


def test_a_run_goes_on_without_its_initial_checkpoint_unless_that_has_steps_to_subtract(
    shared, tmp_path
):
    start = shutil.copytree(shared / "fixtures" / "t5x" / "native", tmp_path / "t5x")
    job = tmp_path / "run", short_corpus(tmp_path / "corpus"), "lipkey_title"
    initial = f"--gin.INITIAL_CHECKPOINT_PATH={start}"
    as_in_t5x = "--gin.Training.steps_include_pretraining=True", "--gin.TRAIN_STEPS=9"
    train(*job, initial, *as_in_t5x)
    shutil.rmtree(start)
    assert "t5x does not exist" in refusal(*training(*job, initial, *as_in_t5x))
    assert "is at step 2 of 2" in train(*job, initial)
