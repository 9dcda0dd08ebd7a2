"""Reads gin files and bindings as T5X does, and finds mistakes in them early."""

import ast
import contextlib
import inspect
import io
import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import gin
from etils import epath

from ringkas.errors import UserError, unknown_name

CONFIGS = Path(__file__).parents[1] / "configs"
# Text, even if it looks like a number: MODEL_DIR=2024 is a folder.
_TEXT_MACROS = re.compile(r".*(_DIR|_PATH|_NAME)|SPLIT|DTYPE|LANGUAGE")
_CONSTANTS = {"none": "None", "true": "True", "false": "False"}
_MACRO = "gin.macro"
_logger = logging.getLogger(__name__)


def parse(files: Sequence[str], bindings: Sequence[str], search_paths: Sequence[str]) -> None:
    """Later files win, and bindings win over files."""
    gin.clear_config()
    # Gin has no public way to forget the folders of an earlier job in this process.
    gin.config._LOCATION_PREFIXES[:] = ["", *search_paths, str(CONFIGS)]
    # Its own readers know no buckets, and log an error for each folder that lacks the file.
    gin.config._FILE_READERS[:] = [(_open, lambda path: epath.Path(path).exists())]
    # `import my_tasks` in a gin file finds the user's module where the gin files are found.
    folders = [".", *search_paths, *map(os.path.dirname, files)]
    sys.path += [
        path for path in dict.fromkeys(map(os.path.abspath, folders)) if path not in sys.path
    ]
    for file in files:
        with _mistakes_explained(file):
            gin.parse_config_file(file)
    for binding in bindings:
        with _mistakes_explained(binding):
            gin.parse_config(_with_quotes(binding))


def check_macros() -> None:
    """A macro that is set and never used is most likely misspelt."""
    used = _used_macros(gin.config._CONFIG)
    packaged = set(re.findall(r"%([A-Z_]+)", "".join(map(Path.read_text, CONFIGS.glob("*/*.gin")))))
    for name in sorted(unused_macros()):
        if name not in packaged:
            raise unknown_name("macro", name, used | packaged)
        _logger.warning("%s has no effect: no gin file of this job uses it.", name)


def unused_macros() -> set[str]:
    return _set_macros() - _used_macros(gin.config._CONFIG)


def drop_unset() -> dict[str, str]:
    """Unbinds whatever refers to a macro that nobody set, so that its default applies.

    Returns the macros' names by the parameters that were unbound.
    """
    dropped = {}
    for (_, selector), parameters in gin.config._CONFIG.items():
        for name, value in list(parameters.items()):
            for macro in _used_macros(value) - _set_macros():
                if selector == _MACRO or not isinstance(value, gin.config.ConfigurableReference):
                    raise UserError(f"The macro {macro} is not set. Add --gin.{macro}=VALUE.")
                dropped[f"{selector.rpartition('.')[2]}.{name}"] = macro
                del parameters[name]
    return dropped


def _open(path: str) -> IO[Any]:
    return io.StringIO(epath.Path(path).read_text(encoding="utf-8-sig"), newline=None)


def _set_macros() -> set[str]:
    return {
        scope
        for (scope, selector), parameters in gin.config._CONFIG.items()
        if selector == _MACRO and not _is_required(parameters.get("value"))
    }


def _is_required(value: object) -> bool:
    """T5X's files declare a macro as `%gin.REQUIRED`."""
    return isinstance(value, gin.config.ConfigurableReference) and value.scopes == ["gin.REQUIRED"]


def _used_macros(value: object) -> set[str]:
    references = gin.config.iterate_references(value)
    return {"/".join(r.scopes) for r in references if r.configurable.selector == _MACRO}


def _with_quotes(binding: str) -> str:
    """T5X wants quotes inside the shell's quotes. We add them where they are left out."""
    name, equals, value = (part.strip() for part in binding.partition("="))
    if not equals or "\n" in binding or value.startswith(("'", '"', "@", "%", "[", "{", "(")):
        return binding
    if value.lower() in _CONSTANTS:
        return f"{name} = {_CONSTANTS[value.lower()]}"
    if not _TEXT_MACROS.fullmatch(name):
        with contextlib.suppress(ValueError, SyntaxError):
            return f"{name} = {ast.literal_eval(value)!r}"
    return f"{name} = {value!r}"


@contextlib.contextmanager
def _mistakes_explained(source: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        missing = re.search(r"Unable to open file: (.*)\. Searched", str(error))
        if not missing:
            raise
        packaged = (str(path.relative_to(CONFIGS)) for path in CONFIGS.glob("*/*.gin"))
        raise unknown_name("gin file", missing[1], packaged) from error
    except Exception as error:  # Gin's parser and users' imports raise all kinds.
        raise _nearest_name(str(error)) or UserError(
            f"Gin cannot read {source!r}: {' '.join(str(error).split())}"
        ) from error


def _nearest_name(message: str) -> UserError | None:
    if found := re.match(r"Configurable '(.+)' doesn't have a parameter named '(\w+)'", message):
        configurable = gin.config._REGISTRY.get_match(found[1].rpartition("/")[2])
        known = configurable.allowlist or inspect.signature(configurable.wrapped).parameters
        return unknown_name(f"parameter of {found[1]}", found[2], known)
    return None
