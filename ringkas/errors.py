"""The error that a user's mistake raises."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause and the cure."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a name that is not in `known`, with the nearest one or else all of them."""
    by_folded = {option.casefold(): option for option in sorted(known)}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    if nearest:
        return UserError(f"Unknown {kind} {name!r}. Did you mean {by_folded[nearest[0]]!r}?")
    return UserError(f"Unknown {kind} {name!r}. Choose from: {', '.join(by_folded.values())}.")
