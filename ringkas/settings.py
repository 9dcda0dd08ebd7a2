"""Settings that carry their own meaning, and the functions that check, list and compare them.

A setting is a field of a frozen dataclass whose default is `setting(...)`. Its annotation gives
its kind, and its `Meaning` the rest.
"""

import dataclasses
import enum
import json
import math
import os
import types
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ringkas.errors import UserError, require_number, unknown_name

_KINDS: dict[Any, tuple[Any, str]] = {
    str: (str | os.PathLike, "a string"),
    Sequence: (list | tuple, "a list"),
    Mapping: (Mapping, "a dictionary"),
}


class Restart(enum.Enum):
    """What happens if a job resumes a run with another value."""

    FREE = enum.auto()  # Nothing: `run.json` does not hold it.
    RECORDED = enum.auto()  # The run's history notes the step from which it holds.
    REORDERS = enum.auto()  # Likewise, and the articles come in a new order.
    REFUSED = enum.auto()  # It is part of the run's origin.


@dataclass(frozen=True)
class Meaning:
    name: str = ""  # The gin macro that sets it. Without one, it goes by `Class.field`.
    least: float = -math.inf
    most: float = math.inf
    choices: Collection[str] = ()
    like: object = None  # An example, for the message about a value of another kind.
    # Whether it changes the weights, or which checkpoint is the best. If not, runs that differ in
    # it are one run to an experiment, and a restart is free to change it.
    learns: bool = True
    restart: Restart = Restart.RECORDED
    stored_as: str = ""  # Its key in `run.json`, if that is not its name.
    # Gives all the ways to write one value the same form, and refuses what is none of them.
    normalise: Callable[[Any], Any] = lambda value: value


def setting(default: Any, **meaning: Any) -> Any:
    """Returns a dataclass field with this default. The keywords are those of `Meaning`."""
    metadata = {Meaning: Meaning(**meaning)}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def meaning_of(field: dataclasses.Field[Any]) -> Meaning:
    return field.metadata.get(Meaning) or Meaning()


def check(settings: Any, owner: str = "") -> None:
    """Refuses a value of the wrong kind or out of range. `owner` replaces `Class.` in messages."""
    owner = owner or f"{type(settings).__name__}."
    for field in dataclasses.fields(settings):
        meaning, value = meaning_of(field), getattr(settings, field.name)
        _check_value(meaning.name or owner + field.name, value, field.type, meaning)
        meaning.normalise(value)


def learned(settings: Any) -> dict[str, Any]:
    """Returns the values that change what is learned, as JSON data by `Class.field`.

    Defaults are left out, so a hash of the result survives a release that adds a setting.
    """
    values = {}
    for field in dataclasses.fields(settings):
        value = _as_json(getattr(settings, field.name))
        if meaning_of(field).learns and value != _as_json(_default(field)):
            values[f"{type(settings).__name__}.{field.name}"] = value
    return values


def stored(settings: Any, restart: Restart, *, defaults: bool = False) -> dict[str, Any]:
    """Returns the values, or `defaults`, that a restart treats so, as `run.json` holds them."""
    values = {}
    for field in dataclasses.fields(settings):
        meaning = meaning_of(field)
        if meaning.learns and meaning.restart is restart:
            key = meaning.stored_as or meaning.name or f"{type(settings).__name__}.{field.name}"
            value = _default(field) if defaults else getattr(settings, field.name)
            values[key] = _as_json(meaning.normalise(value))
    return values


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Returns the old and the new value of each setting that both have, and that differs."""
    shared = [name for name in after if name in before]
    return {name: (before[name], after[name]) for name in shared if before[name] != after[name]}


def _default(field: dataclasses.Field[Any]) -> Any:
    return field.default_factory() if callable(field.default_factory) else field.default


def _check_value(name: str, value: Any, annotation: Any, meaning: Meaning) -> None:
    is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    allowed = typing.get_args(annotation) if is_union else (annotation,)
    kinds = [typing.get_origin(each) or each for each in allowed if each is not types.NoneType]
    if len(kinds) > 1 or (value is None and types.NoneType in allowed):
        return  # A value that can take several forms is checked by `normalise`.
    (kind,) = kinds
    if meaning.choices and str(value) not in meaning.choices:
        raise unknown_name(name, str(value), meaning.choices)
    if kind in (int, float):
        require_number(name, value, kind, least=meaning.least, most=meaning.most)
    elif kind is bool:
        if value not in (True, False):
            raise UserError(f"{name} must be True or False, not {value!r}.")
    elif kind in _KINDS:
        accepted, noun = _KINDS[kind]
        if not isinstance(value, accepted):
            wanted = f"like {meaning.like}" if meaning.like else noun
            raise UserError(f"{name} must be {wanted}, not {value!r}.")


def _as_json(value: Any) -> Any:
    def convert(other: Any) -> Any:
        if dataclasses.is_dataclass(type(other)):
            return dataclasses.asdict(other)
        return dict(other) if isinstance(other, Mapping) else str(other)

    return json.loads(json.dumps(value, default=convert))
