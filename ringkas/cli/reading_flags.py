"""The flags of every command that reads articles."""

import argparse
import logging
from typing import Any

from ringkas.corpus.options import checked_fields
from ringkas.errors import UserError


class OneFile(argparse.Action):
    """A flag that names one input. If it is repeated, the last wins, with a warning."""

    def __call__(self, parser: Any, flags: Any, path: Any, option: str | None = None) -> None:
        if getattr(flags, self.dest) not in (None, path):
            logging.getLogger(__name__).warning("%s takes one file: only %r is read.", option, path)
        setattr(flags, self.dest, path)


def add_reading_flags(parser: argparse.ArgumentParser, title: str = "reading articles") -> None:
    add = parser.add_argument_group(title).add_argument
    add(
        "--column",
        action="append",
        default=[],
        metavar="FIELD=NAME",
        help="where a field is: a column (article=isi), a path (article=fields.body) or several "
        "joined (article=intro+rest); FIELD= leaves it out (repeatable)",
    )
    add("--encoding", metavar="NAME", help="of text files, such as cp1252 (default: UTF-8)")
    add(
        "--keyphrase-separator",
        metavar="TEXT",
        help="what joins the keyphrases in one cell (default: the file's one of ; , |)",
    )


def add_field_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--field",
        action="append",
        metavar="NAME=KIND",
        help="a field of your own, as in section=text or people=phrases (repeatable)",
    )


def own_fields(flags: argparse.Namespace) -> dict[str, str]:
    fields = {}
    for pair in vars(flags).get("field") or ():
        name, equals, kind = (part.strip().lower() for part in pair.partition("="))
        if not equals:
            raise UserError(f"--field takes NAME=text or NAME=phrases, not {pair!r}.")
        fields[name] = kind
    return checked_fields(fields)


def reading_options(flags: argparse.Namespace) -> dict[str, Any]:
    """Returns the given flags as keyword arguments of `read_articles` and `open_corpus`."""
    columns: dict[str, str] = {}
    for pair in flags.column:
        field, equals, name = pair.partition("=")
        if not equals:
            raise UserError(f"--column takes FIELD=NAME, such as article=isi, not {pair!r}.")
        if columns.setdefault(field.strip().lower(), name) != name:
            both = f"{field}={columns[field.strip().lower()]}+{name}"
            raise UserError(
                f"--column names two columns for {field!r}. Keep one, or join them: {both!r}."
            )
    options = {
        "columns": columns,
        "encoding": flags.encoding,
        "keyphrase_separator": flags.keyphrase_separator,
        "fields": own_fields(flags),
    }
    return {name: value for name, value in options.items() if value}


def keyword_arguments(flags: argparse.Namespace) -> dict[str, Any]:
    """Returns all of a command's flags, for a function that takes them under the same names."""
    others = {name: value for name, value in vars(flags).items() if name not in ("column", "field")}
    return others | reading_options(flags)
