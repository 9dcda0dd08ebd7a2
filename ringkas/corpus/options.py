"""The reading options: language, columns, encoding, keyphrase separator and own fields."""

import codecs
import dataclasses
import io
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from ringkas.corpus.article import (
    KINDS,
    OUR_FIELDS,
    PHRASES,
    REFERENCES,
    TEXT,
    Article,
    Fields,
    Prediction,
)
from ringkas.errors import UserError, unknown_name
from ringkas.text import LANGUAGES, language_code

FIELDS = tuple(field.name for field in dataclasses.fields(Article) if field.name != "extra")
FIELDS_EXAMPLE = {"section": TEXT, "people": PHRASES}
_FIELD_NAME = re.compile("[a-z][a-z0-9_]{0,39}")
# These are taken in a record, a SeqIO example, the decoding settings or BERT's own tokens.
_RESERVED = re.compile(
    "|".join(field.name for field in dataclasses.fields(Prediction))
    + f"|verbatim|other|cls|sep|pad|unk|mask|(inputs|targets)(_.*)?|.*{REFERENCES}"
)


@dataclass(frozen=True)
class Options:
    language: str | None = None
    require_body: bool = False
    columns: tuple[tuple[str, str], ...] = ()  # A field and its column; "" leaves the field out.
    encoding: str = "utf-8"
    keyphrase_separator: str | None = None
    fields: tuple[tuple[str, str], ...] = ()  # Each field of one's own, and its kind.

    @cached_property
    def extra(self) -> dict[str, str]:
        """The kind of each value that `Article.extra` may hold. References are a third kind."""
        own = dict(self.fields)
        texts = (name for name, kind in (OUR_FIELDS | own).items() if kind == TEXT)
        return own | {name + REFERENCES: REFERENCES for name in texts}

    @cached_property
    def lists(self) -> list[str]:
        """The fields that are lists of phrases."""
        return [name for name, kind in (OUR_FIELDS | dict(self.fields)).items() if kind == PHRASES]


def checked_options(
    language: str | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    keyphrase_separator: str | None = None,
    fields: Fields | None = None,
    *,
    require_body: bool = True,
) -> Options:
    """Validates the options and normalises their spelling, so that equal requests compare equal."""
    if not isinstance(keyphrase_separator, str | None):
        raise UserError("The keyphrase separator must be a text, such as ';'.")
    options = Options(
        language=language_code(language) if language else None,
        require_body=require_body,
        encoding=_encoding(encoding or "utf-8"),
        keyphrase_separator=keyphrase_separator or None,
        fields=tuple(checked_fields(fields or {}).items()),
    )
    known = *FIELDS, *options.extra
    return replace(options, columns=_columns(columns or {}, known, require_body))


def checked_fields(fields: Fields) -> dict[str, str]:
    """Returns fields of one's own in the order of their names. It refuses a bad name or kind."""
    if not isinstance(fields, Mapping):
        raise UserError(f"The fields must be like {FIELDS_EXAMPLE}, not {fields!r}.")
    for name, kind in fields.items():
        if not isinstance(name, str) or not _FIELD_NAME.fullmatch(name):
            raise UserError(
                f"A field cannot be named {name!r}. Use up to 40 of a-z, 0-9 and _, from a letter. "
                "Its column may have any name, which --column (in gin, COLUMNS) gives."
            )
        if _RESERVED.fullmatch(name):
            raise UserError(
                f"The name {name!r} is taken. Give your field another, and name its column with "
                f"--column (in gin, COLUMNS), as in my_{name}={name}."
            )
        if kind not in KINDS:
            raise unknown_name(f"kind of the field {name}", str(kind), KINDS)
    return dict(sorted(fields.items()))


def supported_language(name: str) -> str | None:
    """Returns the code of the supported language that a part of a file's name stands for."""
    try:
        code = language_code(name)
    except UserError:
        return None
    return code if code in LANGUAGES else None


def _columns(
    columns: Mapping[str, str], known: Collection[str], require_body: bool
) -> tuple[tuple[str, str], ...]:
    if not isinstance(columns, Mapping) or not all(
        isinstance(text, str) for pair in columns.items() for text in pair
    ):
        raise UserError(f"The columns must be like {{'article': 'isi'}}, not {columns!r}.")
    named = {field.strip().lower(): name.strip() for field, name in columns.items()}
    if unknown := sorted(named.keys() - known):
        raise UserError(
            f"{unknown_name('field', unknown[0], known)} The field comes first, as in "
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
