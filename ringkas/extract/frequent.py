"""Counts a corpus's tags. The `frequent` baseline gives the commonest for every article."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ringkas.corpus import Article
from ringkas.errors import UserError
from ringkas.extract.fitted import Fitted
from ringkas.extract.pipeline import Extractor, Method
from ringkas.text import normal_form

_logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Frequent(Method):
    fit: Iterable[Article] | None = None

    learns = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fit is None:
            raise UserError("frequent learns from articles with keyphrases. Give --fit with some.")

    def extractor(self) -> Extractor:
        tagged: Counter[str] = Counter()

        def counted() -> Iterator[Article]:
            for article in self.without_leaks(self.training_articles(self.fit, "--fit")):
                tagged[article.language] += bool(tags_of(article))
                yield article

        tags = count_tags(counted())
        return _Commonest.of(tags, +tagged)


class _Commonest(Fitted[list[str]]):
    def __call__(self, article: Article, top: int) -> list[str]:
        return self.for_language(article.language)[:top]


def tags_of(article: Article) -> dict[str, str]:
    """Returns an article's distinct tags, as a map from normal form to spelling."""
    forms = ((normal_form(tag), tag.strip()) for tag in article.keyphrases or ())
    return {form: spelling for form, spelling in forms if form}


def count_tags(articles: Iterable[Article]) -> dict[str, list[str]]:
    """Returns each language's tags, commonest first, each in its commonest spelling."""
    uses: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    untagged = 0
    for article in articles:
        tags = tags_of(article)
        untagged += not tags
        for form, spelling in tags.items():
            uses[article.language][form][spelling] += 1
    if not uses:
        raise UserError(
            "No training article has keyphrases. Give articles with a `keyphrases` field, "
            "or choose a method that needs none, such as tfidf."
        )
    if untagged:
        _logger.warning("Training articles left out for having no keyphrases: %d.", untagged)
    return {
        language: [
            spellings.most_common(1)[0][0]
            for spellings in sorted(forms.values(), key=Counter.total, reverse=True)
        ]
        for language, forms in sorted(uses.items(), key=lambda item: -len(item[1]))
    }
