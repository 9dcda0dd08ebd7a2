"""A mixture's weights: a number, or a schedule of `{step: weight}` that is linear in between."""

from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

import numpy as np

from ringkas.errors import UserError, require_number

# A schedule's steps are texts once it has been stored as JSON.
Weight: TypeAlias = float | Mapping[Any, float]
_MOST = 1e12


def weight_at(weight: Weight, steps: Any) -> np.ndarray:
    """Returns the weight at each step. Outside its own steps, a schedule is constant."""
    points = weight.items() if isinstance(weight, Mapping) else [(0, weight)]
    known, values = zip(*sorted((int(step), value) for step, value in points), strict=True)
    return np.interp(steps, known, values)


def peak(weight: Weight) -> float:
    return max(weight.values()) if isinstance(weight, Mapping) else weight


def schedule_steps(weights: Collection[Weight]) -> list[int]:
    """Returns the steps that any of the weights names, in order."""
    return sorted({int(step) for each in weights if isinstance(each, Mapping) for step in each})


def idle_step(weights: Collection[Weight]) -> int | None:
    """Returns a step at which every weight is 0, if there is one. Steps count from 1."""
    steps = (max(step, 1) for step in schedule_steps(weights))
    return next((step for step in steps if not any(weight_at(x, step) for x in weights)), None)


def check_mixture(name: str, weights: Mapping[str, Weight]) -> None:
    if not isinstance(weights, Mapping) or not weights:
        raise UserError(
            f"The mixture {name!r} needs a weight for each task, such as "
            "{'lipkey_summary': 3, 'lipkey_title': {0: 1, 1000: 0}}."
        )
    for member, weight in weights.items():
        _check_weight(f"{member} in {name}", weight)
    if not any(map(peak, weights.values())):
        raise UserError(f"Every weight in the mixture {name!r} is 0. Raise one of them.")
    if step := idle_step(weights.values()):
        raise UserError(f"At step {step:,} every weight in the mixture {name!r} is 0. Raise one.")


def _check_weight(subject: str, weight: Weight) -> None:
    if not isinstance(weight, Mapping) or not weight:
        require_number(f"The weight of {subject}", weight, float, least=0, most=_MOST)
        return
    for step, value in weight.items():
        is_whole = str(step).isdecimal() or (isinstance(step, float) and step.is_integer())
        number = int(step) if is_whole else step  # As in 1e4, or in '100' from run.json.
        require_number(f"A step in the schedule of {subject}", number, int, least=0, most=10**8)
        require_number(f"The weight of {subject} at step {step}", value, float, least=0, most=_MOST)
