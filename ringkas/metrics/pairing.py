"""Matches predictions with their references, by id."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from ringkas.errors import UserError


class Scorable(Protocol):
    """What scoring reads of a `ringkas.corpus.Article`, which this folder may not import."""

    @property
    def id(self) -> str: ...
    @property
    def language(self) -> str: ...
    @property
    def article(self) -> str: ...
    @property
    def title(self) -> str | None: ...
    @property
    def summary(self) -> str | None: ...
    @property
    def keyphrases(self) -> Sequence[str] | None: ...


def index_by_id(articles: Iterable[Scorable], side: str = "predictions") -> dict[str, Scorable]:
    by_id: dict[str, Scorable] = {}
    for article in articles:
        if article.id in by_id:
            raise _repeated(side, article.id)
        by_id[article.id] = article
    return by_id


def pairs(
    predictions: dict[str, Scorable], references: Iterable[Scorable]
) -> Iterable[tuple[Scorable, Scorable]]:
    """Each prediction with its reference. References stream by, as they hold the long texts."""
    seen, missing = set(), []
    for reference in references:
        if reference.id in seen:
            raise _repeated("references", reference.id)
        seen.add(reference.id)
        if reference.id in predictions:
            yield predictions[reference.id], reference
        else:
            missing.append(reference.id)
    unknown = [id for id in predictions if id not in seen]
    faults = [
        f"{fault} for {len(ids):,} of the {side}: {_listed(ids)}."
        for fault, side, ids in (
            ("There is no reference", "predictions", unknown),
            ("There is no prediction", "references", missing),
        )
        if ids
    ]
    if faults:
        raise UserError(" ".join([*faults, "Both must hold the same ids."]))


def _repeated(side: str, id: str) -> UserError:
    return UserError(f"The {side} hold {_listed([id])} twice. Give each article its own id.")


def _listed(ids: Sequence[str]) -> str:
    shown = ", ".join(repr(id[:80]) for id in ids[:3])
    return f"id{'s' * (len(ids) > 1)} {shown}{', ...' * (len(ids) > 3)}"
