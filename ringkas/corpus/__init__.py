"""Reads, writes, converts and splits articles and corpora."""

from ringkas.corpus.article import TARGET_FIELDS, Article, Prediction
from ringkas.corpus.converting import convert_corpus
from ringkas.corpus.duplicates import link_key
from ringkas.corpus.folder import Corpus, open_corpus
from ringkas.corpus.reading import read_articles
from ringkas.corpus.records import from_record, to_record
from ringkas.corpus.sources import SPLIT_NAMES
from ringkas.corpus.splitting import split_corpus
from ringkas.corpus.tag_file import read_merges, read_tags
from ringkas.corpus.writing import check_output, write_articles

__all__ = [
    "SPLIT_NAMES",
    "TARGET_FIELDS",
    "Article",
    "Corpus",
    "Prediction",
    "check_output",
    "convert_corpus",
    "from_record",
    "link_key",
    "open_corpus",
    "read_articles",
    "read_merges",
    "read_tags",
    "split_corpus",
    "to_record",
    "write_articles",
]
