"""A job fits its microbatches to the device, by the compiled step's memory."""

import math
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringkas.devices import memory
from ringkas.devices.backend import Backend
from ringkas.devices.gpu import GpuBackend
from ringkas.jobs import Data, Model, Training, training_plan
from ringkas.jobs.job import Job
from ringkas.jobs.memory_advice import memory_advice
from ringkas.train import microbatches
from ringkas.train.shapes import Shape
from ringkas.train.step import Trainer
from tests.accelerators import CONFIG, trainer_for
from tests.commands import refusal, ringkas, train, training


@given(
    articles=st.sampled_from([1, 7, 8, 50, 400]),
    per_article=st.integers(1, 1000),
    available=st.integers(100, 5000),
)
def test_the_search_finds_what_trying_every_count_finds(articles, per_article, available):
    def needed(shape):
        return 150 + per_article * math.pow(articles / shape.microbatches, 0.9)

    def shapes_of(count):
        return [Shape.full(count, articles // count, 8, 8)]

    trainer = SimpleNamespace(
        training=Training(1, batch_size=articles),
        mesh=SimpleNamespace(shape={"data": 1}),
        abstract_state=SimpleNamespace(params={}),
        state_memory=lambda: 100,
        step_memory=needed,
    )
    counts = [count for count in range(1, articles + 1) if articles % count == 0]
    fitting = [x for x in counts if needed(*shapes_of(x)) <= microbatches._USABLE * available]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(microbatches, "memory_bound", lambda _, shape: 4 * needed(shape))
        patch.setattr(microbatches, "_activations_bound", lambda _, shape: 4 * needed(shape))
        (chosen,) = microbatches.fewest_microbatches(trainer, shapes_of, available)
    assert chosen.microbatches == min(fitting, default=articles)


def test_the_bound_that_spares_a_compilation_is_above_the_compilers_count():
    trainer, shape = trainer_for(Backend()), Shape.full(1, 4, 256, 32)
    assert trainer.step_memory(shape) < microbatches.memory_bound(trainer, shape)


def test_a_job_chooses_what_fits_and_a_restart_keeps_it(learned, tmp_path, monkeypatch):
    job = tmp_path, learned[1], "lipkey_title"
    monkeypatch.setattr(memory, "host_memory", lambda: 50_000_000)
    monkeypatch.setattr(Trainer, "step_memory", lambda _, shape: 80_000_000 // shape.microbatches)
    monkeypatch.setattr(microbatches, "memory_bound", lambda *_: math.inf)
    assert "Chose NUM_MICROBATCHES=2 " in train(*job)
    monkeypatch.delattr(training_plan, "fewest_microbatches")
    assert "Chose NUM_MICROBATCHES=2 " in train(*job, "--gin.TRAIN_STEPS=3")
    said = refusal(*training(*job, "--gin.TRAIN_STEPS=4", "--gin.NUM_MICROBATCHES=1"))
    assert "NUM_MICROBATCHES above 1" in said


def test_a_dry_run_compiles_only_if_it_is_asked_to(learned, tmp_path, monkeypatch):
    job = training(tmp_path, learned[1], "lipkey_title")
    assert "under" not in ringkas(*job, "--exact-memory").partition("memory per device")[2][:20]
    monkeypatch.delattr(Trainer, "trace")
    assert "memory per device  under" in ringkas(*job, "--dry-run")


def test_advice_on_a_gpu_names_its_memory_share_trimming_and_lora(monkeypatch):
    trainer = trainer_for(GpuBackend())
    trainer.network = type(CONFIG)(**vars(CONFIG) | {"vocab_size": 250_112}).build(GpuBackend())

    def advice(**model):
        job = Job(Model("google/mt5-base", **model), Data(), trainer.training)
        return memory_advice(job, trainer, microbatches=trainer.training.batch_size)

    cures = "MEM_FRACTION=0.95", "TRIM_VOCABULARY", "LORA_RANK"
    assert all(cure in advice() for cure in cures) and "NUM_MICROBATCHES" not in advice()
    monkeypatch.setenv("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.95")
    assert not any(cure in advice(trim_vocabulary=True, lora_rank=8) for cure in cures)
