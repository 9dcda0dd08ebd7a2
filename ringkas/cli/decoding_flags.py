"""The flags of `predict` that change how texts are searched for, sampled and limited."""

import argparse
from collections.abc import Iterable
from typing import Any

from ringkas.corpus import TARGET_FIELDS
from ringkas.errors import UserError, unknown_name
from ringkas.spec.decoding import Decoding

_FOR_ALL_FIELDS = (
    "alternatives",
    "max_overlap",
    "beam_size",
    "copy_bonus",
    "temperature",
    "top_k",
    "top_p",
    "seed",
    "top",
)
_LIMITS = ("max_chars", "max_words")


def add_decoding_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("steering the text").add_argument
    add("--alternatives", type=int, metavar="N", help="also list N different texts of each field")
    add(
        "--max-overlap",
        type=float,
        metavar="X",
        help="the share of words that two of them may have in common; 1 gives the N best beams "
        "(default: 0.67)",
    )
    add("--top", type=int, metavar="N", help="at most N keyphrases, ranked from all the beams")
    add("--scores", action="store_true", help="add each field's score; with --top, each phrase's")
    for unit, example in (("chars", "title=70"), ("words", "summary=30")):
        add(
            f"--max-{unit}",
            action="append",
            default=[],
            metavar="FIELD=N",
            help=f"end the text within this limit, as in {example} (repeatable)",
        )
    add("--check", action="store_true", help="list the names and numbers that the article lacks")
    add("--grounded", action="store_true", help="prefer the best alternative that has none")
    add("--beam-size", type=int, metavar="N", help="default: the run's")
    add("--copy-bonus", type=float, metavar="X", help="favour the article's own phrases; try 3")
    add("--temperature", type=float, metavar="X", help="sample at this temperature")
    add("--top-k", type=int, metavar="N", help="sample from the N likeliest tokens")
    add(
        "--top-p", type=float, metavar="X", help="sample from the tokens that hold this probability"
    )
    add("--seed", type=int, metavar="N", help="of the samples (default: 0)")


def decoding_changes(
    flags: argparse.Namespace, own_fields: Iterable[str]
) -> dict[str, dict[str, Any]]:
    """Returns the flags as `Predictor`'s `decoding`, after checking their values."""
    given = {name: x for name in _FOR_ALL_FIELDS if (x := getattr(flags, name)) is not None}
    changes = {field: dict(given) for field in (*TARGET_FIELDS, *own_fields)}
    for name in _LIMITS:
        for pair in ",".join(getattr(flags, name)).split(",") if getattr(flags, name) else ():
            field, _, number = (part.strip().lower() for part in pair.partition("="))
            if not number.isdecimal():
                flag = name.replace("_", "-")
                raise UserError(f"--{flag} takes FIELD=N, such as title=70, not {pair!r}.")
            if field not in changes:
                raise unknown_name("field", field, changes)
            changes[field][name] = int(number)
    for settings in changes.values():
        Decoding(**settings)
    return changes
