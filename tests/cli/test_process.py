import os
import warnings
from pathlib import Path

import jax
import loky
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache

from ringkas.cli.process import tune_process
from tests.commands import refusal, training
from tests.made import short_corpus


@pytest.fixture
def start_anew(tmp_path, monkeypatch):
    """A function that tunes this process as if it were new, and returns its programs' folder."""
    monkeypatch.setenv("RINGKAS_CACHE", str(tmp_path))
    earlier = jax.config.jax_compilation_cache_dir

    def start():
        jax.config.update("jax_compilation_cache_dir", None)
        compilation_cache.reset_cache()
        tune_process()
        return Path(jax.config.jax_compilation_cache_dir)

    yield start
    jax.config.update("jax_compilation_cache_dir", earlier)
    compilation_cache.reset_cache()


def test_jobs_share_compiled_programs_only_with_as_many_cores(start_anew, monkeypatch):
    def folder(cores):
        monkeypatch.setattr(loky, "cpu_count", lambda: cores)
        return start_anew()

    assert folder(1) == folder(1) != folder(2)


@pytest.mark.parametrize(
    "damage",
    [lambda data: bytes(len(data)), lambda data: data[:-4], lambda data: data[:99] + data[:98:-1]],
    ids=["zeroed", "cut", "garbled"],
)
def test_a_damaged_compiled_program_is_replaced(start_anew, caplog, damage):
    def notices_of_doubling():
        caplog.clear()
        assert jax.jit(lambda x: 2 * x)(np.arange(3)).tolist() == [0, 2, 4]
        return caplog.text

    folder = start_anew()
    notices_of_doubling()
    (file,) = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert "is damaged" in notices_of_doubling()
    assert file.exists() and "is damaged" not in notices_of_doubling()


def test_other_warnings_are_still_shown(start_anew):
    with pytest.warns(UserWarning, match="another matter"):
        start_anew()
        warnings.warn("another matter", stacklevel=1)


def test_a_command_leaves_a_cloud_machines_credentials_on(monkeypatch):
    tune_process()  # Imports its libraries while the tests' own NO_GCE_CHECK holds.
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", {k: v for k, v in os.environ.items() if k != "NO_GCE_CHECK"})
        tune_process()
        assert "NO_GCE_CHECK" not in os.environ


@pytest.mark.parametrize(
    ("variable", "flag", "expected"),
    [
        ("gs://made-up/cache", "--gin.MODEL_DIR=run", "RINGKAS_CACHE is gs://made-up/cache"),
        (None, "--gin.MODEL_DIR=gcs://made-up/run", "neither a local path nor"),
    ],
)
def test_no_address_becomes_a_local_folder(tmp_path, monkeypatch, variable, flag, expected):
    corpus = short_corpus(tmp_path / "corpus")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RINGKAS_CACHE", variable or os.environ["RINGKAS_CACHE"])
    assert expected in refusal(*training("run", corpus, "lipkey_title", flag))
    assert not list(tmp_path.glob("*:"))
