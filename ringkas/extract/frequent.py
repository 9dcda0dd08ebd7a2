"""The commonest training tags, whatever the article says: a floor for every other method."""

from collections.abc import Iterable

from ringkas.corpus import Article
from ringkas.extract.fitted import Fitted
from ringkas.extract.tags import count_tags


class Frequent(Fitted[list[str]]):
    def __call__(self, article: Article, top: int) -> list[str]:
        return self.learnt(article.language)[:top]


def fit_frequent(articles: Iterable[Article]) -> Frequent:
    return Frequent(count_tags(articles))
