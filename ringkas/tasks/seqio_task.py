"""Our SeqIO tasks: their data source, preprocessor, postprocessor and metrics."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import seqio
import tensorflow as tf

from ringkas.corpus import SPLIT_NAMES, TARGET_FIELDS, Article
from ringkas.corpus.article import REFERENCES
from ringkas.metrics import score_articles
from ringkas.tasks import structured
from ringkas.tasks.catalogue import TaskSpec
from ringkas.tasks.formats import Format
from ringkas.tasks.tfds_corpus import PreparedCorpus
from ringkas.vocabulary.base import Vocabulary

# `train` leaves out what cannot be trained on. Evaluation drops nothing, so it reads this instead.
WHOLE_TRAIN = "whole_train"
TRAINED_DEV = "dev_in_trained_languages"  # Only these may choose a checkpoint.
_UNLIMITED = 2**31
# What the preprocessor adds to an example: its type and its shape.
_ADDED = {
    "inputs": (tf.int32, [None]),
    "targets": (tf.int32, [None]),
    "inputs_pretokenized": (tf.string, []),
    "targets_pretokenized": (tf.string, []),
    "inputs_truncated": (tf.bool, []),
    "targets_truncated": (tf.bool, []),
}


class ArticleSource(seqio.DataSource):
    """The articles of a prepared corpus that one task reads."""

    def __init__(self, prepared: PreparedCorpus, spec: TaskSpec) -> None:
        self.prepared, self.spec = prepared, spec
        present = prepared.corpus.splits
        names = SPLIT_NAMES | {WHOLE_TRAIN: "train", TRAINED_DEV: "dev"}
        members = {name: (split,) for name, split in names.items() if split in present}
        self._members = members | {"all": present}
        super().__init__(splits=self._members)

    @property
    def supports_arbitrary_sharding(self) -> bool:
        return True

    def list_shards(self, split: str) -> Sequence[str]:
        return self._members[split]

    def field_counts(self, split: str) -> list[tuple[frozenset[str], int]]:
        counts = (self.prepared.field_counts(self.spec.part, each) for each in self._members[split])
        return [item for count in counts for item in count.items()]

    def languages(self, split: str) -> set[str]:
        counts = self.prepared.builder(self.spec.part).info.metadata["languages"]
        return {language for each in self._members[split] for language in counts.get(each, ())}

    def learned_fields(self) -> list[str]:
        """Returns the task's targets that at least one usable training article has."""
        usable = [fields for fields, _ in self.field_counts("train") if self.spec.can_use(fields)]
        return [field for field in self.spec.targets if any(field in each for each in usable)]

    def count(self, split: str) -> int:
        return sum(count for _, count in self.field_counts(split))

    def count_usable(self, split: str) -> int:
        return sum(count for fields, count in self.field_counts(split) if self.spec.can_use(fields))

    def num_input_examples(self, split: str) -> int:
        return self.count_usable(split) if split == "train" else self.count(split)

    def sample(self, split: str, most: int) -> Iterator[Article]:
        """Yields at most `most` articles, spread evenly over the split."""
        every = self.num_input_examples(split) // most + 1
        dataset = self.get_dataset(split, shard_info=seqio.ShardInfo(0, every))
        return map(self.to_article, dataset.as_numpy_iterator())

    def to_article(self, example: Mapping[str, Any]) -> Article:
        def decoded(value: Any) -> str | tuple[str, ...]:
            return value.decode() if isinstance(value, bytes) else tuple(x.decode() for x in value)

        names = "id", "language", "article", *TARGET_FIELDS, *self.prepared.corpus.extra
        return Article("", "").with_values({name: decoded(example[name]) for name in names})

    def get_dataset(
        self,
        split: str = "train",
        shuffle: bool = True,
        seed: int | None = None,
        shard_info: seqio.ShardInfo | None = None,
        **unused: Any,
    ) -> tf.data.Dataset:
        """Returns the articles in their files' order. A SeqIO task shuffles them afterwards."""
        parts = [self.prepared.dataset(self.spec.part, each) for each in self._members[split]]
        dataset = functools.reduce(tf.data.Dataset.concatenate, parts)
        if split == "train":
            dataset = dataset.filter(self._is_usable)
        if split == TRAINED_DEV:
            trained = sorted(self.languages("train"))
            dataset = dataset.filter(lambda x: tf.reduce_any(tf.equal(x["language"], trained)))
        return dataset.shard(shard_info.num_shards, shard_info.index) if shard_info else dataset

    def _is_usable(self, example: Mapping[str, tf.Tensor]) -> tf.Tensor:
        def have(fields: Sequence[str]) -> list[tf.Tensor]:
            return [tf.reduce_any(example[field] != "") for field in fields]

        needed = tf.reduce_all(have(["article", *self.spec.given]))
        return needed & tf.reduce_any(have(self.spec.targets or ["article"]))


class CorpusTask(seqio.Task):
    """One of our own tasks."""

    source: ArticleSource
    vocabulary: Vocabulary


class ArticleTask(CorpusTask):
    """A task that writes one or several fields of an article.

    Several targets are packed into one `targets` sequence, each with its marker and its end token.
    So all our tasks have the same features, and any of them can be mixed. Where each target has a
    source of its own, each is an example of its own.
    """

    def __init__(
        self,
        name: str,
        source: ArticleSource,
        vocabulary: Vocabulary,
        feature: seqio.Feature,
        format: Format,
        scoring: Mapping[str, Any] | None = None,
    ) -> None:
        self.spec, self.vocabulary, self.format = source.spec, vocabulary, format
        self._scoring = scoring or {}
        is_single = len(self.spec.targets) == 1
        apart = [] if is_single or format.shares_source else [self._one_target_each]
        super().__init__(
            name,
            source=source,
            output_features={"inputs": feature, "targets": feature},
            preprocessors=[*apart, self._tokenise],
            postprocess_fn=self._postprocess,
            metric_fns=[self._score] if is_single else [],
        )

    def get_dataset(self, *args: Any, **kwargs: Any) -> tf.data.Dataset:
        # The preprocessor has cut each target to length. SeqIO would cut them all as one.
        return super().get_dataset(*args, **kwargs | {"trim_output_features": False})

    def _one_target_each(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        """Repeats an article for each target that it has, with the other targets blank."""

        def copies(example: dict[str, tf.Tensor]) -> tf.data.Dataset:
            def only(index: tf.Tensor) -> dict[str, tf.Tensor]:
                fields = enumerate(self.spec.targets)
                return example | {f: tf.where(index == i, example[f], "") for i, f in fields}

            present = [tf.reduce_any(example[field] != "") for field in self.spec.targets]
            return tf.data.Dataset.from_tensor_slices(tf.where(present)[:, 0]).map(only)

        return dataset.flat_map(copies)

    def _tokenise(
        self, dataset: tf.data.Dataset, sequence_length: Mapping[str, int] | None = None
    ) -> tf.data.Dataset:
        lengths = {"inputs": _UNLIMITED, "targets": _UNLIMITED, **(sequence_length or {})}
        names = list(dataset.element_spec)

        def encode(*values: Any) -> list[Any]:
            article = self.source.to_article(dict(zip(names, values, strict=True)))
            added = self._encode(article, lengths)
            return [added[name] for name in _ADDED]

        def add(example: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            types, shapes = zip(*_ADDED.values(), strict=True)
            values = tf.numpy_function(encode, [example[n] for n in names], types, stateful=False)
            return example | dict(zip(_ADDED, map(tf.ensure_shape, values, shapes), strict=True))

        return dataset.map(add)

    def _encode(self, article: Article, lengths: Mapping[str, int]) -> dict[str, Any]:
        spec, vocabulary, format = self.spec, self.vocabulary, self.format
        # With no target at all, evaluation still needs the marker to tell it what to write.
        fields = [f for f in spec.targets if structured.has_field(article, f)] or spec.targets[:1]
        source = format.source(article, spec.given, fields[0], vocabulary, lengths["inputs"])
        if spec.target_language:
            article = dataclasses.replace(article, language=spec.target_language)
        targets = [format.target(article, f, vocabulary, lengths["targets"]) for f in fields]
        shown = "\n".join(structured.show_field(article.get(field)) for field in fields)
        return {
            "inputs": np.array(source.ids, np.int32),
            "targets": np.array([token for each in targets for token in each.ids], np.int32),
            "inputs_pretokenized": format.show_source(article, spec.given, fields[0]).encode(),
            "targets_pretokenized": shown.encode(),
            "inputs_truncated": source.truncated,
            "targets_truncated": any(each.truncated for each in targets),
        }

    def _postprocess(
        self, output: Any, example: Mapping[str, Any] | None = None, is_target: bool = False
    ) -> Any:
        """Turns a prediction into its field's value, and a target into a reference to score."""
        field = self.spec.targets[0]
        if is_target and example is not None:
            article, names = self.source.to_article(example), [field]
            if not isinstance(article.get(field), str):
                # Phrases are also scored by whether the texts that were read hold them.
                names += "title", "article"
            elif article.get(field + REFERENCES):
                names.append(field + REFERENCES)
            language = self.spec.target_language or article.language
            return {"language": language} | {name: article.get(name) for name in names}
        if hasattr(output, "ids"):
            prefix = self.vocabulary.forced_prefix(output.ids)
            return self.format.decode(output.ids[len(prefix) :], field, self.vocabulary)
        return structured.parse_shown(output, field, self.vocabulary)

    def _score(self, targets: Sequence[Any], predictions: Sequence[Any]) -> dict[str, float]:
        # Paired by position: splits that number their records from 1 share ids.
        references = [Article(str(i), "").with_values(target) for i, target in enumerate(targets)]
        predicted = (
            Article(reference.id, reference.language).with_values(
                {self.spec.targets[0]: prediction}
            )
            for reference, prediction in zip(references, predictions, strict=True)
        )
        use_title = "title" in self.spec.given
        return score_articles(predicted, references, use_title=use_title, **self._scoring)


def article_source(task: seqio.Task | seqio.Mixture) -> ArticleSource | None:
    """Returns the source of one of our tasks, and None for a user's task or a mixture."""
    return task.source if isinstance(task, CorpusTask) else None


def target_fields(task: seqio.Task) -> tuple[str, ...]:
    """Returns the fields of an article that `task` writes. A user's task writes none."""
    return source.spec.targets if (source := article_source(task)) else ()


def has_reference(task: seqio.Task, example: Mapping[str, Any]) -> bool:
    """Whether the example has a target to score. One of ours may lack it outside training."""
    return not target_fields(task) or bool(example["targets_pretokenized"].strip())
