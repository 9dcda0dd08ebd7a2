"""From saved or crawled web pages to articles. Only `crawling` needs Scrapy."""

from ringkas.corpus.build.building import Built, build_corpus

__all__ = ["Built", "build_corpus"]
