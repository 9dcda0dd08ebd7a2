"""A saved tagger as the source of the keyphrases that a run reads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from etils import epath

from ringkas.corpus import Article
from ringkas.errors import UserError
from ringkas.text import normal_form

Keyphrases = Callable[[Iterable[Article]], Iterator[Article]]

_GIVEN = 5  # As many as LipKey takes from RAKE.
_SEARCHED = 200  # How far down the tagger's ranking listed tags are looked for.


def from_tagger(path: epath.PathLike, tags: Sequence[str] | None) -> Keyphrases:
    # Most predictions need none of their libraries.
    from ringkas.extract import extract
    from ringkas.extract.tagger.storage import is_tagger

    if not is_tagger(path):
        raise UserError(f"--keyphrases-from takes a run or a saved tagger. {path} is neither.")
    if tags is None:
        return lambda articles: extract(articles, "tagger", model=path, top=_GIVEN)
    spellings = {normal_form(tag): tag for tag in reversed(tags)}

    def listed(found: Article) -> Article:
        forms = (form for form in map(normal_form, found.keyphrases or ()) if form in spellings)
        return replace(found, keyphrases=tuple(map(spellings.__getitem__, forms))[:_GIVEN])

    return lambda articles: map(listed, extract(articles, "tagger", model=path, top=_SEARCHED))
