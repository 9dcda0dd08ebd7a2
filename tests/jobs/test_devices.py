"""Simulated devices, in one process and in two."""

import json
import shutil
import signal
import socket
import time

import numpy as np
import pytest
from etils import epath

from ringkas.checkpoints.run_folder import RunFolder, checkpoint_steps
from tests.commands import finish, predict, ringkas, training
from tests.forks import fork
from tests.made import SHORT, read_lines, short_corpus
from tests.made_models import tiny_bert, tiny_gemma3, tiny_t5gemma2, tiny_xlm_roberta
from tests.runs import logged_steps, newest_state

_ABSTRACT = """
import gin, jax, json
from ringkas.jobs import gin_jobs, gin_config
from ringkas.devices.memory import bytes_per_device
from ringkas.devices.partitioning import make_mesh
from ringkas.train.step import Trainer

gin_config.parse([sys.argv[1]], sys.argv[2:], [])
network = gin.get_bindings(gin_jobs.Model)["config"].build()
trainer = Trainer(network, gin_jobs.Optimizer(), gin_jobs.Training(9), 9, make_mesh(2))
whole = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(trainer.abstract_state))
held = trainer.compile((512, 104)).memory_analysis().argument_size_in_bytes
print(json.dumps([bytes_per_device(trainer.abstract_state) / whole, held / whole]))
"""
# The second process is slow to prepare the corpus. Gloo would wait for it for only 30 s.
_SLOW_SECOND_HOST = """
import os, pathlib, time
from ringkas.cli.process import tune_process
tune_process()
import jax
from ringkas.checkpoints.run_folder import RunFolder
from ringkas.jobs import training_plan

prepared = pathlib.Path({marker!r})

def prepare(*arguments, original=training_plan.prepare_tasks, **options):
    tasks = original(*arguments, **options)
    assert "--xla_gpu_shard_autotuning=false" in os.environ["XLA_FLAGS"].split()
    if jax.process_index():
        time.sleep(3)
        prepared.touch()
    return tasks

def restore(*arguments, original=RunFolder.restore):
    assert prepared.exists(), "restoring, which ends in a collective, began too early"
    return original(*arguments)

training_plan.prepare_tasks, RunFolder.restore = prepare, restore
"""
_SIGTERM_BEFORE_TRAINING = """
import os, signal, time
from ringkas.jobs import gin_config

def parse(*arguments):
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(20)
    sys.exit("SIGTERM was ignored")

gin_config.parse = parse
"""


def job(run, corpus, *more, **options):
    periods = "--gin.CHECKPOINT_PERIOD=2", "--gin.Training.log_period=1", "--gin.TRAIN_STEPS=6"
    batch = "--gin.BATCH_SIZE=8", "--gin.NUM_MICROBATCHES=2", "--gin.DROPOUT_RATE=0.3"
    return training(
        run, corpus, "lipkey_multitask_summary_title", *periods, *batch, *more, **options
    )


def assert_same_losses(one, other):
    losses = [[x["loss"] for x in read_lines(run / "metrics.jsonl")] for run in (one, other)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)
    assert len(losses[0]) > 1


def assert_same_results(one, other):
    assert_same_losses(one, other)
    for task in ("lipkey_summary", "lipkey_title"):
        for file in (f"inference_eval/{task}-000006.jsonl", f"inference_eval/{task}-metrics.jsonl"):
            assert read_lines(other / file) == read_lines(one / file) != []


@pytest.fixture(scope="module")
def alone(learned, once):
    """A run on one device, and how to repeat it. Its dev split divides over no mesh."""
    flags = f"--gin.INITIAL_CHECKPOINT_PATH={learned[0]}", "--gin.EVAL_PERIOD=6"

    def make(folder):
        corpus = short_corpus(folder / "corpus")
        short_corpus(corpus, [*SHORT, SHORT[0] | {"id": "4"}], ["dev"])
        ringkas(*job(folder / "run", corpus, *flags))

    folder = once("alone", make)
    assert len(read_lines(folder / "run" / "inference_eval" / "lipkey_title-000006.jsonl")) == 5
    return folder / "run", (folder / "corpus", *flags)


def test_eight_devices_give_one_devices_losses_and_scores(alone, tmp_path):
    said = finish(fork(*job(tmp_path, *alone[1], "--gin.NUM_PARTITIONS=2"), devices=8))[1]
    assert "4 data x 2 model" in said
    assert_same_results(alone[0], tmp_path)


def test_so_do_bert_adafactor_and_bfloat16(learned, tmp_path):
    model = (
        "--gin_file=models/mbert_base.gin",
        f"--gin.INITIAL_CHECKPOINT_PATH={tiny_bert(tmp_path)}",
    )
    flags = "--gin.BertConfig.num_decoder_layers=1", "--gin.Optimizer.name=adafactor"
    flags += "--gin.DTYPE=bfloat16", "--gin.TRAIN_STEPS=2"
    sharded = job(tmp_path / "4", learned[1], *flags, "--gin.NUM_PARTITIONS=2", model=model)
    process = fork(*sharded, devices=4)
    ringkas(*job(tmp_path / "1", learned[1], *flags, model=model))
    finish(process)
    assert_same_losses(tmp_path / "1", tmp_path / "4")


@pytest.mark.parametrize(
    "make",
    [
        tiny_gemma3,
        *(pytest.param(x, marks=pytest.mark.large) for x in (tiny_xlm_roberta, tiny_t5gemma2)),
    ],
)
def test_so_do_the_other_shapes_with_lora_and_frozen_weights_in_bfloat16(make, learned, tmp_path):
    model = (
        "--gin_file=models/gemma3_270m.gin",
        f"--gin.INITIAL_CHECKPOINT_PATH={make(tmp_path, 'bfloat16')}",
    )
    flags = "--gin.LORA_RANK=2", "--gin.LEARNING_RATE=1e-2", "--gin.TRAIN_STEPS=3"
    sharded = job(tmp_path / "4", learned[1], *flags, "--gin.NUM_PARTITIONS=2", model=model)
    process = fork(*sharded, devices=4)
    ringkas(*job(tmp_path / "1", learned[1], *flags, model=model))
    finish(process)
    assert_same_losses(tmp_path / "1", tmp_path / "4")
    assert RunFolder(tmp_path / "4").record.tuning.frozen_dtype == "bfloat16"
    assert predict(tmp_path / "4", learned[1] / "test.jsonl", "--fields=title", "--beam-size=1")


def start_pair(command, before=""):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"--coordinator_address=127.0.0.1:{spare.getsockname()[1]}"
    flags = "--multiprocess_gpu", address, "--process_count=2"
    return [
        fork(*command, *flags, f"--process_index={index}", devices=2, before=before)
        for index in (0, 1)
    ]


def wait_for(condition, pair):
    while not condition():
        assert all(process.poll() is None for process in pair), [finish(p) for p in pair]
        time.sleep(0.1)


def test_two_processes_give_the_same_and_one_goes_on_from_their_checkpoint(alone, tmp_path):
    for process in start_pair(job(tmp_path / "pair", *alone[1], "--gin.NUM_PARTITIONS=2")):
        finish(process)
    assert_same_results(alone[0], tmp_path / "pair")
    run = shutil.copytree(tmp_path / "pair", tmp_path / "single")
    shutil.rmtree(run / "checkpoint_6")
    ringkas(*job(run, *alone[1]))
    assert_same_results(alone[0], run)
    ours, theirs = newest_state(run), newest_state(tmp_path / "pair")
    parameters = [name for name in ours if "params" in name and "checksums" not in name]
    assert parameters
    for name in parameters:
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-4)


def test_a_killed_process_ends_the_other_a_slow_one_is_awaited_and_a_signal_stops_both(
    learned, tmp_path
):
    steps = "--gin.TRAIN_STEPS=1000000", "--gin.CHECKPOINT_PERIOD=5"
    endless = job(tmp_path, learned[1], *steps, "--gin.NUM_PARTITIONS=2")
    pair = start_pair(endless)
    wait_for(lambda: checkpoint_steps(epath.Path(tmp_path)), pair)
    pair[1].kill()
    pair[0].communicate(timeout=90)  # The time that the docs state.
    assert pair[0].returncode != 0

    slow = _SLOW_SECOND_HOST.format(marker=str(tmp_path / "prepared"))
    saved, pair = RunFolder(tmp_path).steps()[-1], start_pair(endless, slow)
    wait_for(lambda: checkpoint_steps(epath.Path(tmp_path))[-1] > saved, pair)
    pair[1].terminate()
    said = [finish(process, 128 + signal.SIGTERM)[1] for process in pair]
    assert f"is at step {saved}" in said[0]
    assert logged_steps(tmp_path) == list(range(1, RunFolder(tmp_path).steps()[-1] + 1))


def test_sigterm_ends_a_process_of_a_cluster_before_training_too():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"--coordinator_address=127.0.0.1:{spare.getsockname()[1]}"
    flags = address, "--process_count=1", "--process_index=0"
    finish(fork("train", *flags, before=_SIGTERM_BEFORE_TRAINING), -signal.SIGTERM)


@pytest.mark.large
@pytest.mark.parametrize("name", ["mt5_base", "mbart_large_50"])
def test_a_full_size_step_compiles_for_8_devices_that_each_hold_a_sixth_at_most(name):
    output, _ = finish(fork(f"models/{name}.gin", code=_ABSTRACT, devices=8))
    assert max(json.loads(output)) <= 1 / 6
