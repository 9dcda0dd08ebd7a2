import os
import pickle

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch

from ringkas.checkpoints.tensors import read_tensors
from ringkas.checkpoints.transformers_weights import load_pretrained
from ringkas.errors import UserError
from ringkas.hub import ModelFiles
from tests.made_models import tiny_mbart

FORMS = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "legacy"])


def save(tensors, folder, zipped=True):
    torch.save(tensors, folder / "pytorch_model.bin", _use_new_zipfile_serialization=zipped)
    return ModelFiles(str(folder))


@FORMS
def test_views_and_half_precision_are_read_as_torch_reads_them(tmp_path, zipped):
    whole = torch.arange(24.0).reshape(4, 6)
    tensors = {
        "turned": whole.T,
        "part": whole[1:, ::2],
        "parameter": torch.nn.Parameter(whole),
        "half": whole.half(),
        "brain": whole.bfloat16(),
        "scalar": torch.tensor(7),
    }
    ours = read_tensors(save(tensors, tmp_path, zipped))
    assert ours.keys() == tensors.keys()
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(ours[name].astype(np.float32), tensor.detach().float())


@FORMS
def test_a_pickles_code_is_not_run(tmp_path, zipped):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(UserError, match="asks to run"):
        read_tensors(save({"weight": MakesFolder()}, tmp_path, zipped))
    assert not (tmp_path / "made").exists()


@FORMS
def test_a_cut_or_foreign_file_is_refused(tmp_path, zipped):
    files, path = (
        save({"weight": torch.ones(999)}, tmp_path, zipped),
        tmp_path / "pytorch_model.bin",
    )
    whole = path.read_bytes()
    for content in (whole[:-2000], whole[:40], b"", b"version https://git-lfs", pickle.dumps([1])):
        path.write_bytes(content)
        with pytest.raises(UserError, match="cannot be read as weights"):
            read_tensors(files)


def test_bfloat16_safetensors_are_read_from_a_bucket_as_torch_wrote_them(bucket):
    tensor = torch.linspace(-3, 3, 12).bfloat16()
    (bucket / "model").mkdir(parents=True, exist_ok=True)
    (bucket / "model" / "model.safetensors").write_bytes(safetensors.torch.save({"w": tensor}))
    ours = read_tensors(ModelFiles(str(bucket / "model")))
    np.testing.assert_array_equal(ours["w"].astype(np.float32), tensor.float())


def test_safetensors_that_are_cut_or_quantised_are_refused_but_our_fault_is_not_theirs(
    tmp_path, monkeypatch
):
    files, path = ModelFiles(str(tmp_path)), tmp_path / "model.safetensors"
    whole = safetensors.numpy.save({"weight": np.ones(9, np.int8)})
    for content, problem in ((whole[:-2], "cannot be read as weights"), (whole, "holds I8")):
        path.write_bytes(content)
        with pytest.raises(UserError, match=problem):
            read_tensors(files)
    monkeypatch.delattr(safetensors, "safe_open")
    with pytest.raises(AttributeError):
        read_tensors(files)


@pytest.mark.parametrize(
    ("name", "tensor", "problem"),
    [
        ("model.decoder.layers.0.fc1.bias", None, "lacks the tensor"),
        ("model.decoder.layers.0.fc1.bias", torch.ones(3), "has shape"),
        ("model.decoder.layers.5.fc1.bias", torch.ones(3), "no use for"),
        ("lm_head.weight", torch.ones(520, 64), "no use for"),
        ("final_logits_bias", torch.ones(1, 520), "no use for"),
    ],
)
def test_a_missing_extra_or_misshapen_tensor_is_named(tmp_path, name, tensor, problem):
    tensors = torch.load(f"{tiny_mbart(tmp_path)}/pytorch_model.bin") | {name: tensor}
    save({key: value for key, value in tensors.items() if value is not None}, tmp_path)
    with pytest.raises(UserError, match=problem) as refusal:
        load_pretrained(str(tmp_path))
    assert name in str(refusal.value)
