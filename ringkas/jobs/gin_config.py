"""Parses gin files and bindings as T5X does, and gives access to what was parsed.

Gin has no public way to list or remove bindings. Its private names are used in this file only.
"""

import ast
import contextlib
import inspect
import io
import json
import logging
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import gin
from etils import epath

from ringkas.errors import UserError, unknown_name

CONFIGS = Path(__file__).parents[1] / "configs"
# Text, even if it looks like a number: MODEL_DIR=2024 is a folder.
_TEXT_MACROS = re.compile(r".*(_DIR|_PATH|_NAME)|SPLIT|INFER_MODE|HOLD_OUT_.*|DTYPE|LANGUAGE")
_CONSTANTS = {"none": "None", "true": "True", "false": "False"}
_MACRO = "gin.macro"
_MODULES_IN = "# Imported modules are in: "
# Macros of T5X's run files, and why each does nothing here.
_T5X_MACROS = {
    "USE_CACHED_TASKS": "every task is tokenised before training",
    "LOSS_NORMALIZING_FACTOR": "the loss is a mean over target tokens",
    "Z_LOSS": "the loss is the plain cross-entropy, in float32",
    "USE_HARDWARE_RNG": "dropout masks are a hash of the seed",
    "SHUFFLE_TRAIN_EXAMPLES": "training examples are always shuffled",
    "EVAL_STEPS": "dev loss is taken on the whole split",
    "EVALUATOR_NUM_EXAMPLES": "the whole split is evaluated",
    "EVALUATOR_USE_MEMORY_CACHE": "the split is always kept in memory",
    "JSON_WRITE_N_RESULTS": "all predictions are written",
}
# T5X's files set these to None to leave them open. Here their defaults then apply.
_OPTIONAL_MACROS = ("LABEL_SMOOTHING", "NUM_MICROBATCHES", "RANDOM_SEED", "TASK_FEATURE_LENGTHS")
_module_folders: set[str] = set()  # Those that were added to `sys.path`.
_logger = logging.getLogger(__name__)


def parse(
    files: Sequence[str],
    bindings: Sequence[str],
    search_paths: Sequence[str],
    after_file: Callable[[str], None] = lambda file: None,
) -> None:
    """Replaces whatever gin had parsed. Later files win, and bindings win over files."""
    gin.clear_config()
    # Gin has no public way to forget the folders of an earlier job in this process.
    gin.config._LOCATION_PREFIXES[:] = ["", *search_paths, str(CONFIGS)]
    # Its own readers know no buckets, and log an error for each folder that lacks the file.
    gin.config._FILE_READERS[:] = [(_open, lambda path: epath.Path(path).exists())]
    # `import my_tasks` in a gin file finds the user's module where the gin files are found.
    _search_for_modules([".", *search_paths, *map(os.path.dirname, files)])
    for file in files:
        with _mistakes_explained(file):
            gin.parse_config_file(file)
        after_file(file)
    for binding in bindings:
        with _mistakes_explained(binding):
            gin.parse_config(_with_quotes(binding))
    _apply_t5x_macros()


def _apply_t5x_macros() -> None:
    """Gives effect to the macros that T5X's own files would use, whatever the run file is."""
    for name in _OPTIONAL_MACROS:
        if bound_value(f"%{name}") is None:
            _unset_macro(name)
    if "LABEL_SMOOTHING" in _set_macros() and bound_value("Training.label_smoothing") is None:
        gin.parse_config("Training.label_smoothing = %LABEL_SMOOTHING")
    if module := bound_value("%MIXTURE_OR_TASK_MODULE"):
        with _mistakes_explained(f"MIXTURE_OR_TASK_MODULE = {module}"):
            gin.parse_config(f"import {module}")
    _unset_macro("MIXTURE_OR_TASK_MODULE")


def bound_value(name: str) -> Any:
    """Returns the value of `%MACRO` or `Class.field` as JSON data, or None if it has none."""
    try:
        return _resolved(gin.query_parameter(name))
    except ValueError:
        return None


def check_macros() -> None:
    """Refuses a macro that is set but that no gin file uses, as it is most likely misspelt."""
    used = _used_macros(gin.config._CONFIG)
    packaged = set(re.findall(r"%([A-Z_]+)", "".join(map(Path.read_text, CONFIGS.glob("*/*.gin")))))
    packaged |= {"LABEL_SMOOTHING", "MIXTURE_OR_TASK_MODULE"}
    for name in sorted(_unused_macros()):
        if name not in {*packaged, *_T5X_MACROS}:
            raise unknown_name("macro", name, used | packaged)
        reason = _T5X_MACROS.get(name, "no gin file of this job uses it")
        _logger.warning("%s has no effect: %s.", name, reason)


def config_text() -> str:
    """Returns all that was parsed, and where the user's imported modules were found."""
    folders = set()
    for name, file in imported_modules().items():
        path = Path(file or "").absolute()
        depth = name.count(".") + (path.name == "__init__.py")
        folders |= {str(each) for each in path.parents[depth : depth + 1]} & _module_folders
    comments = (f"{_MODULES_IN}{json.dumps(folder)}\n" for folder in sorted(folders))
    return "".join(comments) + gin.config_str()


def text_without(*macros: str) -> str:
    """Unsets these macros and all that nothing uses, and returns the rest of what was parsed."""
    while unused := _unused_macros() | _set_macros().intersection(macros):
        for name in unused:
            _unset_macro(name)
    return gin.config_str()


def set_macro(name: str, value: Any) -> None:
    """Sets a macro, and unsets those that only its old value used."""
    unused = _unused_macros()
    gin.parse_config(f"{name} = {value!r}")
    while orphans := _unused_macros() - unused - {name}:
        for orphan in orphans:
            _unset_macro(orphan)


def written_bindings(plain: Collection[str]) -> dict[str, Any]:
    """Returns the bindings as JSON data, by names such as `title/Decoding.beam_size`.

    It leaves out those that repeat a default of ours. Of the `plain` configurables, it has only
    those that refer to another one, which their values do not name.
    """
    written = {}
    for (scope, selector), parameters in gin.config._CONFIG.items():
        name = selector.removeprefix("ringkas.")
        ours = gin.config._REGISTRY[selector].wrapped if name != selector and not scope else None
        for parameter, bound in parameters.items():
            if selector == _MACRO or (name in plain and not _has_reference(bound)):
                continue
            if (value := _resolved(bound)) != _resolved(getattr(ours, parameter, ...)):
                written[f"{scope}/{name}.{parameter}".removeprefix("/")] = value
    return written


def unbind(configurable: str, *parameters: str) -> None:
    """Removes bindings of a configurable such as `ringkas.Data`: those named, or else all."""
    bound = gin.config._CONFIG.pop(("", configurable), {})
    if parameters:
        gin.config._CONFIG["", configurable] = {k: bound[k] for k in bound if k not in parameters}


def unbind_values(configurable: str, *parameters: str) -> None:
    """Removes these bindings in every scope, unless they name a macro, which may yet be set."""
    for (_, selector), bound in gin.config._CONFIG.items():
        for name in bound.keys() & parameters if selector == configurable else ():
            if not _used_macros(bound[name]):
                del bound[name]


def imported_modules() -> dict[str, str | None]:
    """Returns the file of each module that the parsed files import."""
    names = {statement.module for statement in gin.config._IMPORTS}
    return {name: getattr(sys.modules.get(name), "__file__", None) for name in names}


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
    text = epath.Path(path).read_text(encoding="utf-8-sig")
    _search_for_modules(map(json.loads, re.findall(f'^{_MODULES_IN}(".*")', text, re.MULTILINE)))
    return io.StringIO(text, newline=None)


def _search_for_modules(folders: Iterable[str]) -> None:
    paths = dict.fromkeys(map(os.path.abspath, folders))
    _module_folders.update(paths)
    sys.path += [path for path in paths if path not in sys.path]


def _resolved(value: Any) -> Any:
    """Returns a bound value as JSON data: macros are filled in, and other references are names."""
    if isinstance(value, gin.config.ConfigurableReference):
        return _resolved(_macro(value)) if value.configurable.selector == _MACRO else repr(value)
    if isinstance(value, Mapping):
        return {str(key): _resolved(each) for key, each in value.items()}
    return list(map(_resolved, value)) if isinstance(value, list | tuple) else value


def _has_reference(value: object) -> bool:
    """Whether a bound value refers to a configurable, itself or through a macro."""
    references = gin.config.iterate_references(value)
    return any(x.configurable.selector != _MACRO or _has_reference(_macro(x)) for x in references)


def _macro(reference: gin.config.ConfigurableReference) -> Any:
    return gin.config._CONFIG.get(("/".join(reference.scopes), _MACRO), {}).get("value")


def _unset_macro(name: str) -> None:
    gin.config._CONFIG.pop((name, _MACRO), None)


def _unused_macros() -> set[str]:
    return _set_macros() - _used_macros(gin.config._CONFIG)


def _set_macros() -> set[str]:
    return {
        scope
        for (scope, selector), parameters in gin.config._CONFIG.items()
        if selector == _MACRO and not _is_required(parameters.get("value"))
    }


def _is_required(value: object) -> bool:
    """Whether `value` is `%gin.REQUIRED`, with which T5X's files declare a macro."""
    return isinstance(value, gin.config.ConfigurableReference) and value.scopes == ["gin.REQUIRED"]


def _used_macros(value: object) -> set[str]:
    if isinstance(value, Mapping):  # Gin itself skips the keys, such as a schedule's steps.
        return set().union(*map(_used_macros, [*value, *value.values()]))
    references = gin.config.iterate_references(value)
    return {"/".join(r.scopes) for r in references if r.configurable.selector == _MACRO}


def _with_quotes(binding: str) -> str:
    """Quotes a bare text value, so that `DATA_DIR=corpus` works as well as T5X's `="'corpus'"`."""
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
