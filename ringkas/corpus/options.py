"""The reading options: language, columns, encoding and keyphrase separator."""

import codecs
import io
from collections.abc import Mapping
from dataclasses import dataclass, fields

from ringkas.corpus.article import Article
from ringkas.errors import UserError, unknown_name
from ringkas.text import LANGUAGES, language_code

FIELDS = tuple(field.name for field in fields(Article))


@dataclass(frozen=True)
class Options:
    language: str | None = None
    require_body: bool = False
    columns: tuple[tuple[str, str], ...] = ()  # A field and its column; "" leaves the field out.
    encoding: str = "utf-8"
    keyphrase_separator: str | None = None


def checked_options(
    language: str | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    keyphrase_separator: str | None = None,
    *,
    require_body: bool = True,
) -> Options:
    """Validates the options and normalises their spelling, so that equal requests compare equal."""
    if not isinstance(keyphrase_separator, str | None):
        raise UserError("The keyphrase separator must be a text, such as ';'.")
    return Options(
        language=language_code(language) if language else None,
        require_body=require_body,
        columns=_columns(columns or {}, require_body),
        encoding=_encoding(encoding or "utf-8"),
        keyphrase_separator=keyphrase_separator or None,
    )


def supported_language(name: str) -> str | None:
    """Returns the code of the supported language that a part of a file's name stands for."""
    try:
        code = language_code(name)
    except UserError:
        return None
    return code if code in LANGUAGES else None


def _columns(columns: Mapping[str, str], require_body: bool) -> tuple[tuple[str, str], ...]:
    if not isinstance(columns, Mapping) or not all(
        isinstance(text, str) for pair in columns.items() for text in pair
    ):
        raise UserError(f"The columns must be like {{'article': 'isi'}}, not {columns!r}.")
    named = {field.strip().lower(): name.strip() for field, name in columns.items()}
    if unknown := sorted(named.keys() - FIELDS):
        raise UserError(
            f"{unknown_name('field', unknown[0], FIELDS)} The field comes first, as in "
            "--column article=isi."
        )
    if require_body and named.get("article") == "":
        raise UserError("The body cannot be left out. Name its column: --column article=NAME.")
    return tuple(sorted(named.items()))


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), str(name))  # It refuses codecs that are not for text.
    except (LookupError, ValueError):
        raise UserError(
            f"Unknown encoding {name!r}. Give --encoding a name such as cp1252, utf-16 or gb18030."
        ) from None
    return codecs.lookup(str(name)).name
