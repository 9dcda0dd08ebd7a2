"""The branches for GPUs and TPUs: run where a CPU can stand in, and otherwise lowered."""

import json
import re
from types import SimpleNamespace
from unittest import mock

import jax
import numpy as np
import pytest
from jax._src.cudnn import fused_attention_stablehlo as cudnn

from ringkas.devices import gpu, partitioning
from ringkas.devices.backend import Backend
from ringkas.devices.gpu import GpuBackend
from ringkas.devices.hardware import select_backend
from ringkas.errors import UserError
from tests.accelerators import cudnn_stand_in, first_step, trainer_for
from tests.commands import finish, start

PLAIN = GpuBackend("bfloat16", "bfloat16")
FUSED = PLAIN.with_attention("fused")
_SHARDED = """
import json
from ringkas.devices.gpu import GpuBackend
from tests.accelerators import cudnn_stand_in, first_step, trainer_for

with cudnn_stand_in() as kernel:
    trainer = trainer_for(GpuBackend("bfloat16", "bfloat16", fused_attention=True), 2, remat=True)
    results = first_step(trainer)
unbiased = sorted({call.kwargs["bias"] is None for call in kernel.call_args_list})
print(json.dumps([results, kernel.call_args.args[0].shape, unbiased]))
"""


@pytest.fixture(autouse=True)
def _check_again():
    gpu._fused_kernel_works.cache_clear()


def test_a_fused_step_on_a_mesh_equals_a_plain_one_whatever_the_kernel_leaves_in_the_padding():
    results, queries, unbiased = json.loads(finish(start(code=_SHARDED, devices=4))[0])
    assert results == pytest.approx(first_step(trainer_for(PLAIN)), rel=0.01)
    assert queries == [2, 16, 1, 64]  # Each device has its own part of 4 articles and 2 heads.
    # The encoder's self-attention has T5's bias, and cross-attention has none.
    assert unbiased == [False, True]


def test_a_kernel_that_passes_its_check_is_used_without_a_notice(caplog):
    with cudnn_stand_in():
        assert PLAIN.with_attention("auto").fused_attention
    assert not caplog.text


def test_a_kernel_that_fails_is_replaced_with_a_notice(caplog):
    assert not PLAIN.with_attention("auto").fused_attention  # A CPU has no cuDNN.
    assert re.search("fused attention failed .* uses plain attention", caplog.text)


@pytest.mark.parametrize("spoil", [jax.lax.stop_gradient, lambda bias: bias * np.nan])
def test_so_is_one_with_wrong_values_or_only_a_wrong_gradient_of_the_bias(spoil, caplog):
    with cudnn_stand_in(spoil):
        assert not PLAIN.with_attention("auto").fused_attention
    assert "other results" in caplog.text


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
