"""A corpus folder as a TFDS dataset, with a config for each language."""

import collections
import contextlib
import dataclasses
import io
import itertools
import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import filelock
import tensorflow as tf
import tensorflow_datasets as tfds
from etils import epath

from ringkas.corpus import TARGET_FIELDS, Article, Corpus, link_key
from ringkas.corpus.article import PHRASES, TEXT
from ringkas.corpus.leaks import remove_leaks, report_leaks
from ringkas.files import atomic_folder
from ringkas.progress import progress
from ringkas.tasks.cache_folder import cache_folder, cache_key, is_intact, write_checksums
from ringkas.tasks.catalogue import EVERY_LANGUAGE, LINKED
from ringkas.tasks.structured import has_field

# TensorFlow only reads text here, and would take the GPUs' memory from JAX.
if tf.config.list_physical_devices("GPU"):
    tf.config.set_visible_devices([], "GPU")
# Or TFDS would look for each dataset in its public bucket.
tfds.core.utils.gcs_utils._is_gcs_disabled = True

_Examples = Iterator[tuple[int, dict[str, Any]]]
_FIELDS = ("article", *TARGET_FIELDS)
_TEXTS = ("id", "language", "article", "title", "summary")


class RingkasArticles(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Articles in their files' order. An absent field is empty."""

    VERSION = tfds.core.Version("1.0.0")  # The name of its folder changes with the code.

    def __init__(self, corpus: Corpus, part: str, data_dir: epath.PathLike) -> None:
        self._corpus, self._part = corpus, part
        self._kinds = dict.fromkeys(_TEXTS, TEXT) | {"keyphrases": PHRASES, **corpus.extra}
        super().__init__(data_dir=data_dir, config=tfds.core.BuilderConfig(name=part))

    def _info(self) -> tfds.core.DatasetInfo:
        text, sequence = tfds.features.Text, tfds.features.Sequence
        features = {
            name: text() if x == TEXT else sequence(text()) for name, x in self._kinds.items()
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description="Articles with their titles, summaries and keyphrases.",
            features=tfds.features.FeaturesDict(features),
            metadata=tfds.core.MetadataDict(),
            disable_shuffling=True,
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, _Examples]:
        self.info.metadata.update(languages={}, fields={}, leaks={})
        generators = {}
        for split in self._corpus.splits:
            articles = self._read(split)
            if first := next(articles, None):  # TFDS refuses an empty split.
                articles = itertools.chain([first], articles)
                generators[split] = self._generate_examples(split, articles)
        return generators

    def _generate_examples(self, split: str, articles: Iterator[Article]) -> _Examples:
        languages: collections.Counter[str] = collections.Counter()
        fields: collections.Counter[str] = collections.Counter()
        articles = progress(articles, f"reading {split}", unit=" articles", delay=3)
        for number, article in enumerate(articles):
            present = [
                field for field in (*_FIELDS, *self._corpus.extra) if has_field(article, field)
            ]
            languages[article.language] += 1
            fields[" ".join(present)] += 1
            example: dict[str, Any] = {
                name: "" if x == TEXT else [] for name, x in self._kinds.items()
            }
            for name in ("id", "language", *present):
                example[name] = article.get(name)
            yield number, example
        self.info.metadata["languages"][split] = languages
        self.info.metadata["fields"][split] = fields

    def _read(self, split: str) -> Iterator[Article]:
        language, target = LINKED.get(self._part, (self._part, None))
        articles = self._corpus.read_verbatim(
            split, only_language=None if language == EVERY_LANGUAGE else language
        )
        if not self._corpus.keep_leaks:
            # The counts are stored, for the jobs that find this dataset prepared.
            counts = self.info.metadata["leaks"][split] = collections.Counter[str]()
            articles = (remove_leaks(article, counts) for article in articles)
        if target:
            return _with_counterpart_keyphrases(articles, self._corpus, target)
        return articles


class PreparedCorpus:
    """Prepares each TFDS config on first use, in a folder named after the corpus's content."""

    def __init__(self, corpus: Corpus, tfds_data_dir: epath.PathLike | None = None) -> None:
        self.corpus, self.fingerprint = corpus, corpus.fingerprint()
        self._key = cache_key(self.fingerprint, tfds.__version__)
        root = tfds_data_dir or os.environ.get("TFDS_DATA_DIR") or cache_folder("tfds")
        self._data_dir = epath.Path(root).expanduser() / self._key
        self._builders: dict[str, RingkasArticles] = {}
        self._checked: set[tuple[str, str]] = set()

    @cached_property
    def languages(self) -> set[str]:
        counts = self.builder(EVERY_LANGUAGE).info.metadata["languages"]
        return {language for split in counts.values() for language in split}

    def field_counts(self, part: str, split: str) -> Mapping[frozenset[str], int]:
        """Returns how many of a split's articles have each set of fields."""
        counts = self.builder(part).info.metadata["fields"].get(split, {})
        return {frozenset(fields.split()): count for fields, count in counts.items()}

    def dataset(self, part: str, split: str) -> tf.data.Dataset:
        self._prepare(part, f"*-{split}.tfrecord*")
        builder = self.builder(part)
        if split not in builder.info.splits:
            features = builder.info.features.get_tensor_spec()
            return tf.data.Dataset.from_generator(lambda: iter(()), output_signature=features)
        config = tfds.ReadConfig(try_autocache=False, skip_prefetch=True)
        return builder.as_dataset(split, read_config=config)

    def builder(self, part: str) -> RingkasArticles:
        if part not in self._builders:
            self._prepare(part, "*.json")
            self._builders[part] = RingkasArticles(self.corpus, part, self._data_dir)
            if part == EVERY_LANGUAGE:  # Each job opens it, and it holds the other parts.
                for split, counts in self._builders[part].info.metadata["leaks"].items():
                    report_leaks(counts, split)
        return self._builders[part]

    def _prepare(self, part: str, needed: str) -> None:
        """Prepares a config, unless its files that match `needed` are intact.

        A job whose tokens are cached reads no records, and so does not check them.
        """
        if (part, needed) in self._checked:
            return
        folder = self._data_dir / RingkasArticles.name / part / str(RingkasArticles.VERSION)
        # Jobs that start together on one corpus take turns.
        with filelock.FileLock(cache_folder("locks") / self._key), _quietly():
            if not is_intact(folder, needed):
                with atomic_folder(folder) as staged:
                    builder = RingkasArticles(self.corpus, part, staged / "scratch")
                    builder.download_and_prepare(
                        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
                    )
                    for file in list(builder.data_path.iterdir()):
                        file.rename(staged / file.name)
                    (staged / "scratch").rmtree()
                    write_checksums(staged)
        self._checked.add((part, needed))


def _with_counterpart_keyphrases(
    articles: Iterator[Article], corpus: Corpus, target: str
) -> Iterator[Article]:
    """Yields the articles that have a counterpart in the language `target`, with its keywords."""
    keywords = {
        key: article.keyphrases
        for article in corpus.read_verbatim("all", only_language=target)
        if (key := _english_address(article))
    }
    for article in articles:
        if (key := _english_address(article)) in keywords:
            yield dataclasses.replace(article, keyphrases=keywords[key])


def _english_address(article: Article) -> str:
    return link_key((article.url if article.language == "en" else article.english_url) or "")


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Silences TFDS, which prints to standard output and draws bars even for a tiny corpus."""
    tfds.disable_progress_bar()
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        tfds.enable_progress_bar()
