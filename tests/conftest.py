import gc
import logging
import os
import shutil
import signal
from importlib.metadata import version
from pathlib import Path

import filelock
import pytest
from hypothesis import settings

from tests.buckets import BACKENDS, local_bucket
from tests.commands import BY_HEART, ringkas, train
from tests.made import short_corpus

# Set before any library reads them: tests contact nothing but the model hub.
os.environ.update(
    NO_GCE_CHECK="true",
    JAX_PLATFORMS="cpu",
    TPU_SKIP_MDS_QUERY="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
    OMP_WAIT_POLICY="passive",  # Spinning threads would starve the other worker.
)
# Tiny models take longer to optimise than to run.
_XLA_FLAGS = ["--xla_backend_optimization_level=0", "--xla_llvm_disable_expensive_passes=true"]
if version("jaxlib").startswith("0.10."):  # Another XLA may lack these, and would then abort.
    _XLA_FLAGS += [
        "--xla_cpu_use_fusion_emitters=false",
        "--xla_cpu_parallel_codegen_split_count=1",
    ]
os.environ.setdefault("XLA_FLAGS", " ".join(_XLA_FLAGS))

# Imports and tracing make millions of objects, which Python would keep searching for cycles.
gc.set_threshold(100_000, 10, 10)

# A shell starts a background job with Ctrl-C ignored, which the tests' processes would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # The modules stay to the end.


@pytest.fixture(scope="session")
def shared():
    """The folder of real corpora and expected values, which may not be copied into the project."""
    folder = Path(os.environ.get("RINGKAS_SHARED", Path(__file__).parents[2] / "shared"))
    if not folder.is_dir():
        pytest.skip("RINGKAS_SHARED names no folder")
    return folder


@pytest.fixture(scope="session")
def _session_folder(tmp_path_factory):
    """A folder that all the workers of this test run share, and no other run."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session")
def once(_session_folder):
    """`once(name, make)` returns a folder that `make(folder)` has filled, in whichever worker."""

    def made(name, make):
        folder, done = _session_folder / f"once-{name}", _session_folder / f"once-{name}.done"
        with filelock.FileLock(_session_folder / f"once-{name}.lock"):
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)  # Another worker may have failed.
                folder.mkdir()
                make(folder)
                done.touch()
        return folder

    return made


@pytest.fixture(scope="session", autouse=True)
def _own_cache(_session_folder):
    """Prepared corpora and compiled steps are shared by the tests, and by nothing else."""
    os.environ["RINGKAS_CACHE"] = str(_session_folder / "cache")
    os.environ.pop("TFDS_DATA_DIR", None)


@pytest.fixture(scope="session")
def learned(once):
    """A corpus of four short articles, and a run that knows all its fields by heart."""

    def make(folder):
        corpus = short_corpus(folder / "corpus")
        train(folder / "run", corpus, "lipkey_multitask_all", *BY_HEART, "--gin.EVAL_PERIOD=100")

    folder = once("learned", make)
    return folder / "run", folder / "corpus"


@pytest.fixture(scope="session")
def int8(learned, once):
    """The folder of that run's CTranslate2 export."""
    return str(once("int8", lambda x: ringkas("export", learned[0], x, "--format=ctranslate2")))


@pytest.fixture(params=BACKENDS)
def bucket(request, tmp_path):
    """A `gs://` path whose files lie in `tmp_path / "bucket"`, with each of etils' back ends."""
    with local_bucket(tmp_path / "bucket", request.param) as path:
        yield path


@pytest.fixture(autouse=True)
def _notices_reach_caplog():
    """Undoes what a call of the command's `main` did to the logger."""
    logger = logging.getLogger("ringkas")
    logger.handlers, logger.propagate = [], True
    logger.setLevel(logging.INFO)
