"""The branches for GPUs and TPUs: run where a CPU can stand in, and otherwise lowered."""

import itertools
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import jax
import numpy as np
import pytest
import scipy.special
from jax._src.cudnn import fused_attention_stablehlo as cudnn
from jax.experimental import io_callback

from ringkas.devices import cudnn as kernel
from ringkas.devices import hardware, partitioning
from ringkas.devices.attention import CAUSAL, Window
from ringkas.devices.backend import Backend
from ringkas.devices.cpu import CpuBackend
from ringkas.devices.gpu import GpuBackend
from ringkas.devices.hardware import select_backend
from ringkas.devices.norm import rounded_rms_norm
from ringkas.errors import UserError
from tests.accelerators import cudnn_stand_in, first_step, trainer_for
from tests.commands import finish, start

PLAIN = GpuBackend("bfloat16", "bfloat16")
FUSED = PLAIN.with_attention("fused")
_RUNS = itertools.count()
_SHARDED = """
import json
from ringkas.devices.gpu import GpuBackend
from tests.accelerators import cudnn_stand_in, first_step, trainer_for

with cudnn_stand_in() as kernel:
    backend = GpuBackend("bfloat16", "bfloat16", fused_attention=True, checks_kernel=True)
    trainer = trainer_for(backend, 2, remat=True)
    results = first_step(trainer)
unbiased = sorted({call.kwargs["bias"] is None for call in kernel.call_args_list})
shapes = sorted({call.args[0].shape for call in kernel.call_args_list})
print(json.dumps([results, shapes, unbiased]))
"""


@pytest.fixture(autouse=True)
def _check_again():
    kernel._problem.cache_clear()
    kernel._warn_once.cache_clear()


def test_a_fused_step_on_a_mesh_equals_a_plain_one_whatever_the_kernel_leaves_in_the_padding():
    results, queries, unbiased = json.loads(finish(start(code=_SHARDED, devices=4))[0])
    assert results == pytest.approx(first_step(trainer_for(PLAIN)), rel=0.01)
    # Each device has its own part of 4 articles and 2 heads, and that is what was checked.
    assert queries == [[2, 16, 1, 64], [2, 32, 1, 64]]
    # The encoder's self-attention has T5's bias, and cross-attention has none.
    assert unbiased == [False, True]


def test_a_kernel_that_passes_its_check_is_used_without_a_notice(caplog):
    with cudnn_stand_in():
        assert PLAIN.with_attention("auto").fused_attention
    assert not caplog.text


def test_a_kernel_that_fails_is_replaced_with_a_notice(caplog):
    assert not PLAIN.with_attention("auto").fused_attention  # A CPU has no cuDNN.
    assert re.search("fused attention failed .* uses plain attention", caplog.text)


def drifting(bias):
    """As atomics would, it gives a slightly different result each time that it runs."""
    noise = jax.ShapeDtypeStruct((), np.float32)
    drawn = io_callback(lambda: np.float32(next(_RUNS) / 1024), noise)
    return bias + (bias * drawn).astype(bias.dtype)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (jax.lax.stop_gradient, "other results"),
        (lambda bias: bias * np.nan, "other results"),
        (drifting, "a restart would not be exact"),
    ],
)
def test_so_is_one_with_wrong_values_a_wrong_gradient_or_other_bits_each_time(spoil, said, caplog):
    call = kernel.Call((4, 16, 2, 64), (4, 16, 2, 64), has_bias=True)
    with cudnn_stand_in(spoil):
        assert not kernel.works(call, PLAIN.compiler_options())
    assert said in caplog.text


@pytest.mark.parametrize("window", [CAUSAL, Window(before=5, after=0)])
def test_the_kernel_is_asked_for_the_right_window_with_grouped_heads(window):
    with cudnn_stand_in():
        assert kernel.works(kernel.Call((3, 32, 4, 128), (3, 32, 2, 128), window=window), {})


def test_a_kernel_that_fails_only_at_the_real_shape_is_replaced_there(caplog):
    def refuse(bias):
        raise NotImplementedError("No engine supports this graph.")

    with cudnn_stand_in(refuse):
        backend = PLAIN.with_attention("auto")
        assert backend.fused_attention and not caplog.text
        results = first_step(trainer_for(backend))
    assert results == pytest.approx(first_step(trainer_for(PLAIN)), rel=0.01)
    assert caplog.text.count("fused attention failed (No engine supports") == 1


def test_a_step_is_compiled_to_repeat_its_bits_unless_the_user_says_otherwise(monkeypatch):
    assert PLAIN.compiler_options()[kernel.DETERMINISM] is True
    monkeypatch.setenv("XLA_FLAGS", f"--{kernel.DETERMINISM}=false")
    assert kernel.DETERMINISM not in PLAIN.compiler_options()


@pytest.mark.large
@pytest.mark.parametrize(
    ("flags", "repeats"), [("", True), (f"--{kernel.DETERMINISM}=false", False)]
)
def test_a_step_compiled_for_an_h100_has_no_scatter_with_atomics(flags, repeats):
    plan = "benchmarks/gpu_plan.py", "--model=tiny", "--batch-size=2"
    done = subprocess.run(
        [sys.executable, *plan],
        env=os.environ | {"XLA_FLAGS": flags},
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
    )
    assert (json.loads(done.stdout)["unrepeatable_kernels"] == []) == repeats


def test_one_pass_over_the_logits_gives_their_logsumexp():
    logits = np.random.default_rng(0).normal(-40, 30, (5, 3001)).astype(np.float32)
    logits[0], logits[1, :-1] = 7, -1e9
    expected = scipy.special.logsumexp(logits.astype(np.float64), axis=1)
    np.testing.assert_allclose(PLAIN.logsumexp(logits), expected, rtol=1e-5)


def test_the_rounded_norm_has_the_plain_gradients_even_where_a_scale_is_0():
    random = np.random.default_rng(0)
    rows, upstream = random.normal(0, [[[300]], [[1]]], (2, 64, 32)).astype(np.float32)
    scale = np.r_[0, 1e-5, -20, random.normal(size=29)].astype(np.float32)

    def plain(rows, scale):
        return rows * jax.lax.rsqrt((rows * rows).mean(-1, keepdims=True) + 1e-6) * scale

    def rounded(rows, scale):
        return rounded_rms_norm(rows, scale, 1e-6, "bfloat16").astype(np.float32)

    def results(norm):
        value, backward = jax.vjp(norm, rows, scale)
        return value, *backward(upstream)

    for actual, expected in zip(results(rounded), results(plain), strict=True):
        np.testing.assert_allclose(actual, expected, atol=0.01 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("backend", "gigabytes", "expected"),
    [(PLAIN, 64, 256), (PLAIN, 18, 32), (GpuBackend(), 12, 16), (CpuBackend(), 512, 16)],
)
def test_the_decoding_batch_follows_the_device(monkeypatch, backend, gigabytes, expected):
    monkeypatch.setattr(hardware, "device_memory", lambda: gigabytes * 1e9)
    monkeypatch.setattr(hardware.Hardware, "backend", lambda _: backend)
    mt5_base = SimpleNamespace(nbytes=4 * 582e6), 768 * 12, {"inputs": 512, "targets": 100}
    assert hardware.Hardware().articles_at_once(*mt5_base) == expected
    assert hardware.Hardware(decode_batch_size=3).articles_at_once(*mt5_base) == 3


def test_the_setting_chooses_either_kernel_unchecked(caplog):
    assert [PLAIN.with_attention(x).fused_attention for x in ("plain", "fused")] == [False, True]
    assert not caplog.text
    with pytest.raises(UserError, match="needs bfloat16"):
        GpuBackend().with_attention("fused")
    with pytest.raises(UserError, match="needs an NVIDIA GPU"):
        select_backend("bfloat16", attention="fused")


@pytest.mark.parametrize(
    ("platform", "capability", "expected"),
    [
        ("tpu", "", Backend("bfloat16", "bfloat16")),
        ("gpu", "9.0", PLAIN),
        ("gpu", "7.5", GpuBackend("float32", "float32")),
    ],
)
def test_an_accelerator_gets_bfloat16_activations_if_it_has_them(platform, capability, expected):
    device = SimpleNamespace(compute_capability=capability)
    with mock.patch.multiple(jax, default_backend=lambda: platform, local_devices=lambda: [device]):
        assert select_backend("auto", attention="plain") == expected


def test_the_step_lowers_for_cuda_with_the_fused_kernel_forward_and_backward():
    with mock.patch.multiple(
        cudnn, check_cudnn_version=lambda: 91000, check_compute_capability=lambda _: True
    ):
        text = trainer_for(FUSED).trace((128, 24)).lower(lowering_platforms=("cuda",)).as_text()
    kernels = set(re.findall(r"__cudnn\$fmha(\w+)", text))
    assert kernels == {
        f"{kind}Softmax{way}" for kind in ("", "ScaleBias") for way in ("", "Backward")
    }
    assert "4x2x128x128x" not in text  # The encoder's scores.


def test_the_step_lowers_for_a_tpu_with_bfloat16_matmuls():
    traced = trainer_for(Backend("bfloat16", "bfloat16")).trace((128, 24))
    text = traced.lower(lowering_platforms=("tpu",)).as_text()
    matmuls = [line for line in text.splitlines() if "dot_general" in line]
    in_float32 = [line for line in matmuls if "xbf16>, " not in line]
    assert len(matmuls) > len(in_float32) == 4  # Each stack's position bias, and its gradient.


def test_only_the_data_axis_crosses_between_hosts():
    class Device(SimpleNamespace):
        __hash__ = object.__hash__

    facts = {"platform": "gpu", "device_kind": "NVIDIA H200"}
    devices = [Device(id=i, slice_index=i % 2, process_index=i % 2, **facts) for i in range(8)]
    with mock.patch.object(jax, "devices", lambda: devices):
        grid = partitioning.make_mesh(4).devices
    assert [{device.slice_index for device in row} for row in grid] == [{0}, {1}]
