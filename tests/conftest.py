import logging
import os
from pathlib import Path

import pytest
from hypothesis import settings

# Set before any library reads them: tests contact nothing but the model hub.
os.environ.update(
    NO_GCE_CHECK="true",
    JAX_PLATFORMS="cpu",
    TPU_SKIP_MDS_QUERY="1",
    HF_HUB_DISABLE_TELEMETRY="1",
)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real corpora and expected values, which may not be copied into the project."""
    folder = Path(os.environ.get("RINGKAS_SHARED", Path(__file__).parents[2] / "shared"))
    if not folder.is_dir():
        pytest.skip("RINGKAS_SHARED names no folder")
    return folder


@pytest.fixture(autouse=True)
def _notices_reach_caplog():
    """Undoes what a call of the command's `main` did to the logger."""
    logger = logging.getLogger("ringkas")
    logger.handlers, logger.propagate = [], True
    logger.setLevel(logging.INFO)
