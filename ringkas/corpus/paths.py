"""What `--column` takes beyond a name: JMESPath paths into nested records, joined by `+`."""

import ast
import collections
import contextlib
import functools
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from ringkas.errors import UserError

_PART = re.compile(r"""(?:"[^"]*+"|'[^']*+'|`[^`]*+`|[^+])++""")
_BARE_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_NESTED_CELL = re.compile(r"""\s*+(?:\[\s*+(?:["'{\[\]])|\{\s*+["'])""")
_NO_LITERAL = (ValueError, TypeError, SyntaxError, RecursionError, MemoryError)
_VALUES_SEARCHED = 1000
_PATHS_SHOWN = 12


class Parts(list[Any]):
    """The values of several columns that make one field."""


@dataclass(frozen=True)
class Path:
    """A column's name, or a JMESPath expression."""

    text: str
    names: frozenset[str]  # The keys that it mentions, at any depth.
    expression: Any = None

    def search(self, columns: Mapping[str, Any]) -> Any:
        """Returns the value at the path, or None. A cell may hold its nested value as text."""
        if self.expression is None:
            return None
        try:
            found = self.expression.search({key: _parsed(x) for key, x in columns.items()})
        except (JMESPathError, TypeError, RecursionError) as error:
            raise UserError(
                f"The path {self.text!r} fails here ({str(error)[:200]!r}). Mend --column."
            ) from None
        is_join = self.expression.parsed["type"] == "multi_select_list"
        return Parts(found) if is_join and found else found


@functools.lru_cache(maxsize=64)
def parse_paths(wanted: str) -> tuple[Path, ...]:
    """Returns the paths that `wanted` joins. What is no valid JMESPath can still be a name."""
    return tuple(_compile(part.strip()) for part in _PART.findall(wanted) or wanted)


def nested_paths(record: Mapping[str, Any]) -> str:
    """Returns a sentence that lists the paths to the record's longest nested texts, or nothing."""
    lengths: dict[str, int] = {}
    waiting = collections.deque((_step(key), x) for key, x in record.items() if _is_nested(x))
    for _ in range(_VALUES_SEARCHED):
        if not waiting:
            break
        path, value = waiting.popleft()
        if isinstance(value, dict):
            waiting.extend((f"{path}.{_step(key)}", item) for key, item in value.items())
        elif isinstance(value, list):
            waiting.extend((f"{path}[]", item) for item in value[:5])
        elif isinstance(value, str):
            lengths.setdefault(path, len(value))
    longest = sorted(lengths, key=lengths.__getitem__, reverse=True)[:_PATHS_SHOWN]
    shown = ", ".join(repr(path[:100]) for path in lengths if path in longest)
    return f" --column also takes a path, such as: {shown}." if shown else ""


def _compile(text: str) -> Path:
    try:
        expression = jmespath.compile(text)
    except (JMESPathError, RecursionError):
        return Path(text, frozenset([text]))
    return Path(text, frozenset([text, *_names(expression.parsed)]), expression)


def _names(node: Any) -> Iterator[str]:
    if not isinstance(node, dict):  # A slice's children are its bounds.
        return
    if node["type"] == "field":
        yield node["value"]
    for child in node["children"]:
        yield from _names(child)


def _parsed(cell: Any) -> Any:
    """Returns the list or object that a table's cell spells as JSON, or as pandas writes it."""
    if isinstance(cell, str) and _NESTED_CELL.match(cell):
        for parse in (json.loads, ast.literal_eval):
            # Unknown escapes would warn.
            with contextlib.suppress(*_NO_LITERAL), warnings.catch_warnings(action="ignore"):
                return parse(cell.strip())
    return cell


def _is_nested(value: object) -> bool:
    return isinstance(value, dict | list)


def _step(key: object) -> str:
    name = str(key)
    return name if _BARE_NAME.fullmatch(name) else json.dumps(name, ensure_ascii=False)
