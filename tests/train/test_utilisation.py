import time
from types import SimpleNamespace

import jax
import numpy as np
import pytest
import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

from ringkas.checkpoints.transformers_weights import load_config
from ringkas.devices import cpu
from ringkas.devices.backend import Backend
from ringkas.train.batches import Example, make_batch
from ringkas.train.shapes import Shape
from ringkas.train.utilisation import step_flops
from ringkas.vocabulary.base import ByteVocabulary
from tests.made_models import tiny_bart, tiny_mt5


@pytest.mark.parametrize("make", [tiny_mt5, tiny_bart])
def test_operations_are_what_torch_counts_without_padding(make, tmp_path):
    folder = make(tmp_path)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, attn_implementation="eager")
    with FlopCounterMode(display=False) as counter:
        model(torch.full((3, 20), 7), labels=torch.full((3, 6), 7)).loss.backward()

    rows = [[Example(np.full(20, 7), np.full(6, 7), (), 0)] * 3]
    batch = make_batch(rows, Shape.full(1, 3, 32, 32), ByteVocabulary())
    # torch also multiplies what the causal mask hides, as if every token were the last.
    batch.positions[..., :18] = 5
    assert step_flops(load_config(folder), batch) == pytest.approx(counter.get_total_flops())


def test_a_known_accelerator_is_rated_at_its_published_peak(monkeypatch):
    card = SimpleNamespace(device_kind="NVIDIA H100 80GB HBM3")
    monkeypatch.setattr(jax, "local_devices", lambda: [card])
    assert Backend("bfloat16").peak_flops() == 989e12


def test_a_cpus_peak_does_not_count_the_time_that_it_waits_for_other_work(monkeypatch):
    clocks = []
    monkeypatch.setattr(cpu, "measured_flops", lambda *given: clocks.append(given[2]) or 1e9)
    assert cpu.CpuBackend().peak_flops() == cpu.cpu_count() * 1e9
    assert clocks == [time.process_time]
