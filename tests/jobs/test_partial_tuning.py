"""LORA_RANK and FREEZE."""

import functools
import json
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from ringkas.checkpoints.run_folder import RunFolder
from ringkas.checkpoints.weights import open_weights
from ringkas.devices.partitioning import make_mesh
from ringkas.jobs import Data, Model
from ringkas.jobs.new_run import NewRun
from ringkas.models import BartConfig, T5Config
from ringkas.models.network import init_params
from ringkas.models.tuning import Tuning
from ringkas.train.optimizer import Optimizer
from ringkas.train.settings import Training
from ringkas.train.step import Trainer
from tests import made_models
from tests.commands import BY_HEART, finish, predict, refusal, ringkas, train, training
from tests.forks import fork
from tests.made import SHORT, read_lines, short_corpus
from tests.runs import assert_same_state, newest_state

STORED = Path(__file__).parent / "run_v2"
SIZES = {"vocab_size": 96, "embed_dim": 32, "num_heads": 2, "mlp_dim": 64}
SIZES |= {"num_encoder_layers": 1, "num_decoder_layers": 1}
T5, BART = T5Config(**SIZES, head_dim=8), BartConfig(**SIZES, decoder_heads=2, decoder_mlp_dim=8)
SWAPPED = [each | {"title": other["title"]} for each, other in zip(SHORT, SHORT[::-1], strict=True)]


def lora(config):
    groups = tuple(config.param_groups)
    return Tuning(groups, groups, 2, 2.0, (90, 91, 92, 93, 94))


def changed(run, start):
    """The parameters that differ between two runs, with their differences."""
    new, old = (
        flatten_dict(open_weights(x.checkpoint(x.best_step())).read()[1])
        for x in map(RunFolder, (run, start))
    )
    return {path: new[path] - old[path] for path in old if (new[path] != old[path]).any()}


@pytest.fixture(scope="module")
def adapted(learned, tmp_path_factory):
    """A LoRA run that has taught `learned` other titles, and its command."""
    folder = tmp_path_factory.mktemp("adapted")
    flags = f"--gin.INITIAL_CHECKPOINT_PATH={learned[0]}", "--gin.LORA_RANK=4", *BY_HEART
    more = "--gin.EVAL_PERIOD=200", "--gin.CHECKPOINT_PERIOD=150"
    job = short_corpus(folder / "corpus", SWAPPED), "lipkey_title", *flags, *more
    train(folder / "run", *job)
    return folder / "run", job


@pytest.mark.parametrize("config", [T5, BART], ids=["untied", "tied"])
def test_merged_weights_give_the_logits_of_the_adapters(config):
    network, tuning, random = config.build(), lora(config), np.random.default_rng(0)
    frozen = jax.jit(functools.partial(init_params, network))(jax.random.key(0))
    start = jax.jit(functools.partial(tuning.init_adapters, config))(jax.random.key(1))
    merge, apply = jax.jit(functools.partial(tuning.merge, config)), jax.jit(network.apply)
    jax.tree.map(np.testing.assert_array_equal, merge(start, frozen), frozen)
    trained = jax.tree.map(lambda x: jnp.asarray(random.normal(0, 0.1, x.shape)), start)
    tokens = np.array([[5, 90, 94, 7]])
    apart, merged, plain = (
        apply({"params": x}, tokens, tokens > 0, tokens, np.arange(4)[None])
        for x in (
            tuning.with_adapters(config, trained, frozen),
            merge(trained, frozen),
            frozen,
        )
    )
    np.testing.assert_allclose(apart, merged, atol=1e-4)
    assert np.abs(merged - plain).max() > 0.1


def test_frozen_parameters_cost_no_gradient_and_no_optimizer_state():
    config = T5Config(**SIZES | {"embed_dim": 256, "mlp_dim": 512}, head_dim=64)
    flops, state = [], []
    for tuning in (Tuning(), lora(config)):
        trainer = Trainer(config.build(), Optimizer(), Training(1), 1, make_mesh(), tuning=tuning)
        flops.append(trainer.compile((16, 16)).cost_analysis()["flops"])
        state.append(sum(x.size for x in jax.tree.leaves(trainer.abstract_state)))
    assert flops[1] < 0.72 * flops[0] and state[1] < 0.03 * state[0]  # Two of three matmuls stay.


def test_a_lora_run_predicts_on_its_own_and_exports_merged(adapted, learned, tmp_path):
    run = shutil.copytree(adapted[0], tmp_path / "moved")
    written = predict(run, adapted[1][0] / "test.jsonl")
    assert [each["title"] for each in written] == [each["title"] for each in SWAPPED]
    assert RunFolder(run).record.scores == {200: 100}
    assert all("lora_" in name for name in newest_state(run) if name.startswith("['params']"))
    ringkas("export", run, tmp_path / "merged")
    _, exported = open_weights(tmp_path / "merged").read()
    jax.tree.map(
        np.testing.assert_array_equal,
        exported,
        open_weights(RunFolder(run).checkpoint(200)).read()[1],
    )

    differences, first = changed(run, learned[0]), RunFolder(run).vocabulary.first_marker_id
    assert np.flatnonzero(differences.pop(("token_embedder", "embedding")).any(1)).min() >= first
    assert (
        np.flatnonzero(differences.pop(("decoder", "logits_dense", "kernel")).any(0)).min() >= first
    )
    assert {np.linalg.matrix_rank(each, 1e-5) for each in differences.values()} == {4}


def test_a_lora_run_resumes_exactly_and_only_as_what_it_is(adapted, tmp_path):
    run, job = shutil.copytree(adapted[0], tmp_path / "run"), adapted[1]
    shutil.rmtree(run / "checkpoint_200")
    assert "another LORA_RANK (4, not 8)" in refusal(*training(run, *job, "--gin.LORA_RANK=8"))
    train(run, *job)
    assert_same_state(run, adapted[0])
    shutil.rmtree(run / "frozen_params")
    assert "parameters that were not trained" in refusal("predict", run, job[0] / "test.jsonl")


def test_lora_gives_the_same_losses_on_a_mesh(adapted, tmp_path):
    few = "--gin.TRAIN_STEPS=3", "--gin.Training.log_period=1", "--gin.EVAL_PERIOD=0"
    train(tmp_path / "one", *adapted[1], *few)
    job = training(tmp_path / "four", *adapted[1], *few, "--gin.NUM_PARTITIONS=2")
    finish(fork(*job, devices=4))
    one, four = (
        [x["loss"] for x in read_lines(tmp_path / n / "metrics.jsonl")] for n in ("one", "four")
    )
    assert four == pytest.approx(one, rel=1e-3) and one[2] < one[0]


def test_freeze_leaves_its_groups_as_they_were_but_for_the_markers(learned, tmp_path):
    flags = f"--gin.INITIAL_CHECKPOINT_PATH={learned[0]}", "--gin.FREEZE=Encoder, embeddings"
    train(tmp_path, learned[1], "lipkey_title", *flags)
    differences, run = changed(tmp_path, learned[0]), RunFolder(tmp_path)
    rows = np.flatnonzero(differences.pop(("token_embedder", "embedding")).any(1))
    assert rows.tolist() == [run.vocabulary.marker_id(x) for x in ("[TITLE]", "[ARTICLE]")]
    groups = set(map(run.record.config.group_of, differences))
    assert groups == {"cross_attention", "decoder", "head"}


def test_under_lora_a_new_decoder_is_trained_in_full(tmp_path):
    model = Model(made_models.tiny_bert(tmp_path), lora_rank=2)
    data = Data(lengths={"inputs": 64, "targets": 24})
    assert set(NewRun(model, data).tuning.frozen) == {"embeddings", "encoder"}


@pytest.mark.parametrize(
    ("flag", "said"),
    [
        ("FREEZE=encodr", "Did you mean 'encoder'"),
        ("FREEZE=3", "FREEZE must be like"),
        ("LORA_RANK=True", "LORA_RANK must be a whole number"),
        ("TRIM_VOCABULARY=0.5", "TRIM_VOCABULARY, unless True, must be"),
    ],
)
def test_a_wrong_setting_is_refused(learned, tmp_path, flag, said):
    assert said in refusal(*training(tmp_path, learned[1], "lipkey_title", f"--gin.{flag}"))


def test_a_run_of_format_version_2_predicts_what_it_did():
    assert json.loads((STORED / "run" / "run.json").read_text())["format_version"] == 2
    written = predict(STORED / "run", STORED.with_name("run_v1") / "corpus" / "train.jsonl")
    assert written == read_lines(STORED / "predictions.jsonl")


def test_frozen_weights_that_bfloat16_would_change_stay_in_float32(learned):
    model = Model(str(learned[0]), lora_rank=2, frozen_dtype="bfloat16")
    _, tuning, _ = NewRun(model, Data("lipkey_title", str(learned[1]))).load_weights()
    assert tuning.frozen_dtype == "float32"
