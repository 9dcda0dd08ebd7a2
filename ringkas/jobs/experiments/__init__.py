"""Experiments, which train and score the rows of a table. Start at `job.py`."""

from pathlib import Path

# Internal: makes `ringkas experiment` a child process that calls `processes.run_step`.
STEP_FLAG = "--step"
BASE = "experiments/base.gin"


def packaged_names() -> list[str]:
    """Returns the names of the experiments that come with ringkas."""
    base = Path(__file__).parents[2] / "configs" / BASE
    return sorted(file.stem for file in base.parent.glob("*.gin") if file != base)
