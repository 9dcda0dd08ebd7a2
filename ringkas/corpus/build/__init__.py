"""Builds a corpus from saved or crawled web pages. Only `crawler` and `downloader` need Scrapy."""

from ringkas.corpus.build.builder import Built, build_corpus

__all__ = ["Built", "build_corpus"]
