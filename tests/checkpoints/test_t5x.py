import shutil

import jax
import numpy as np
import pytest

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.checkpoints.t5x import find_t5x, load_t5x, load_t5x_config, t5x_step
from ringkas.errors import UserError
from ringkas.jobs import Model
from ringkas.models.network import param_shapes
from ringkas.vocabulary.base import ByteVocabulary
from tests.accelerators import CONFIG
from tests.commands import train
from tests.made import short_corpus


@pytest.mark.parametrize("kind", ["native", "orbax", "ocdbt"])
def test_each_format_gives_t5xs_logits(shared, kind):
    folder = shared / "fixtures" / "t5x"
    index = find_t5x(folder / kind / "checkpoint_7")
    config, params = load_t5x(index)
    assert (find_t5x(folder / kind), load_t5x_config(index)) == (index, config)
    expected = np.load((folder / kind if kind == "ocdbt" else folder) / "expected.npz")
    source, read = expected["encoder_input_tokens"], expected["decoder_input_tokens"]
    positions = np.broadcast_to(np.arange(read.shape[1]), read.shape)
    logits = jax.jit(config.build().apply)({"params": params}, source, source > 0, read, positions)
    assert np.abs(logits - expected["logits"])[expected["decoder_target_tokens"] > 0].max() < 1e-4


@pytest.mark.parametrize("kind", ["native", "orbax", "ocdbt"])
def test_a_checkpoints_step_is_found_under_any_name(shared, tmp_path, kind):
    folder = shared / "fixtures" / "t5x" / kind
    renamed = shutil.copytree(folder / "checkpoint_7", tmp_path / "weights")
    assert (t5x_step(folder), t5x_step(renamed), t5x_step(tmp_path)) == (7, 7, 0)


def test_a_run_starts_from_one_with_the_model_files_vocabulary(shared, tmp_path):
    start = shared / "fixtures" / "t5x" / "native" / "checkpoint_7"
    flags = f"--gin.INITIAL_CHECKPOINT_PATH={start}", "--gin.LEARNING_RATE=0"
    said = train(tmp_path / "run", short_corpus(tmp_path / "corpus"), "lipkey_title", *flags)
    assert "embeds 128 tokens, and the vocabulary has 259" in said
    ours, theirs = RunFolder(tmp_path / "run").host_params(2), load_t5x(find_t5x(start))[1]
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
    monkeypatch.setattr("ringkas.jobs.model.load_t5x", lambda index: (CONFIG, saved))
    model = Model(str(tmp_path / "checkpoint_7"), trained_markers=setting)
    _, loaded = model.load_weights(ByteVocabulary())
    assert jax.tree.all(jax.tree.map(np.array_equal, loaded, saved)) == kept


def test_a_missing_array_is_named(shared, tmp_path):
    skip = shutil.ignore_patterns("target.encoder.encoder_norm.scale")
    copy = shutil.copytree(shared / "fixtures" / "t5x" / "native", tmp_path / "a copy", ignore=skip)
    with pytest.raises(UserError, match=r"target\.encoder\.encoder_norm\.scale"):
        load_t5x(find_t5x(copy))
