"""A SeqIO task over articles: its preprocessor, postprocessor and metrics."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import seqio
import tensorflow as tf

from ringkas.corpus import Article
from ringkas.metrics import score_articles
from ringkas.metrics.focus_coverage import EmbedTokens
from ringkas.tasks import structured
from ringkas.tasks.catalogue import TaskSpec
from ringkas.tasks.seqio_source import ArticleSource
from ringkas.tasks.seqio_vocabulary import SeqioVocabulary
from ringkas.tasks.tfds_corpus import PreparedCorpus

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


class ArticleTask(seqio.Task):
    """A multi-task example's `targets` holds its targets one after another, each with its marker
    and its end token. So all our tasks have the same features, and any of them can be mixed.
    """

    source: ArticleSource

    def __init__(
        self,
        name: str,
        spec: TaskSpec,
        prepared: PreparedCorpus,
        vocabulary: SeqioVocabulary,
        embed: EmbedTokens | None = None,
    ) -> None:
        self.spec, self.vocabulary, self._embed = spec, vocabulary.ours, embed
        feature = seqio.Feature(vocabulary, add_eos=True)
        super().__init__(
            name,
            source=ArticleSource(prepared, spec),
            output_features={"inputs": feature, "targets": feature},
            preprocessors=[self._tokenise],
            postprocess_fn=self._postprocess,
            metric_fns=[self._score] if len(spec.targets) == 1 else [],
        )

    def get_dataset(self, *args: Any, **kwargs: Any) -> tf.data.Dataset:
        # The preprocessor has cut each target to length. SeqIO would cut them all as one.
        return super().get_dataset(*args, **kwargs | {"trim_output_features": False})

    def _tokenise(
        self, dataset: tf.data.Dataset, sequence_length: Mapping[str, int] | None = None
    ) -> tf.data.Dataset:
        lengths = {"inputs": _UNLIMITED, "targets": _UNLIMITED, **(sequence_length or {})}
        names = list(dataset.element_spec)

        def encode(*values: Any) -> list[Any]:
            added = self._encode(to_article(dict(zip(names, values, strict=True))), lengths)
            return [added[name] for name in _ADDED]

        def add(example: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            types, shapes = zip(*_ADDED.values(), strict=True)
            values = tf.numpy_function(encode, [example[n] for n in names], types, stateful=False)
            return example | dict(zip(_ADDED, map(tf.ensure_shape, values, shapes), strict=True))

        return dataset.map(add)

    def _encode(self, article: Article, lengths: Mapping[str, int]) -> dict[str, Any]:
        spec, vocabulary = self.spec, self.vocabulary
        source = structured.encode_source(article, spec.given, vocabulary, lengths["inputs"])
        # With no target at all, evaluation still needs the marker to tell it what to write.
        fields = [f for f in spec.targets if structured.has_field(article, f)] or spec.targets[:1]
        if spec.target_language:
            article = dataclasses.replace(article, language=spec.target_language)
        targets = [
            structured.encode_target(article, field, vocabulary, lengths["targets"])
            for field in fields
        ]
        shown = "\n".join(structured.show_field(getattr(article, field)) for field in fields)
        return {
            "inputs": np.array(source.ids, np.int32),
            "targets": np.array([token for each in targets for token in each.ids], np.int32),
            "inputs_pretokenized": structured.show_source(article, spec.given).encode(),
            "targets_pretokenized": shown.encode(),
            "inputs_truncated": source.truncated,
            "targets_truncated": any(each.truncated for each in targets),
        }

    def _postprocess(
        self, output: Any, example: Mapping[str, Any] | None = None, is_target: bool = False
    ) -> Any:
        """A prediction becomes its field's value. A target becomes all that scoring needs."""
        field = self.spec.targets[0]
        if is_target and example is not None:
            # Keyphrases are also scored by whether the title or the body holds them.
            names = (field, "title", "article") if field == "keyphrases" else (field,)
            article = to_article(example)
            language = self.spec.target_language or article.language
            return {"language": language} | {name: getattr(article, name) for name in names}
        if hasattr(output, "ids"):
            prefix = self.vocabulary.forced_prefix(output.ids)
            return structured.decode_field(output.ids[len(prefix) :], field, self.vocabulary)
        return structured.parse_shown(output, field)

    def _score(self, targets: Sequence[Any], predictions: Sequence[Any]) -> dict[str, float]:
        # Paired by position: splits that number their records from 1 share ids.
        references = [Article(id=str(i), **target) for i, target in enumerate(targets)]
        predicted = (
            Article(reference.id, reference.language, **{self.spec.targets[0]: prediction})
            for reference, prediction in zip(references, predictions, strict=True)
        )
        return score_articles(predicted, references, embed=self._embed)


def to_article(example: Mapping[str, Any]) -> Article:
    texts = {n: example[n].decode() for n in ("id", "language", "article", "title", "summary")}
    return Article(**texts, keyphrases=tuple(each.decode() for each in example["keyphrases"]))
