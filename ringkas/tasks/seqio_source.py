"""A prepared corpus as a SeqIO data source."""

from collections.abc import Mapping, Sequence
from typing import Any

import seqio
import tensorflow as tf

from ringkas.tasks.catalogue import TaskSpec
from ringkas.tasks.tfds_corpus import PreparedCorpus

# `train` leaves out what cannot be trained on. Evaluation drops nothing, so it reads this instead.
WHOLE_TRAIN = "whole_train"
_READ = ("id", "language", "article", "title", "summary", "keyphrases")


class ArticleSource(seqio.DataSource):
    def __init__(self, prepared: PreparedCorpus, spec: TaskSpec) -> None:
        self.prepared, self.spec = prepared, spec
        present = prepared.corpus.splits
        aliases = {"validation": "dev", WHOLE_TRAIN: "train"}
        self._members = {split: (split,) for split in present} | {"all": present}
        self._members |= {alias: (split,) for alias, split in aliases.items() if split in present}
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

    def count(self, split: str) -> int:
        return sum(count for _, count in self.field_counts(split))

    def count_usable(self, split: str) -> int:
        return sum(count for fields, count in self.field_counts(split) if self.spec.can_use(fields))

    def num_input_examples(self, split: str) -> int:
        return self.count_usable(split) if split == "train" else self.count(split)

    def get_dataset(
        self,
        split: str = "train",
        shuffle: bool = True,
        seed: int | None = None,
        shard_info: seqio.ShardInfo | None = None,
        **unused: Any,
    ) -> tf.data.Dataset:
        """In the files' order: a SeqIO task shuffles the examples afterwards."""
        dataset, *others = (self.prepared.dataset(self.spec.part, s) for s in self._members[split])
        for other in others:
            dataset = dataset.concatenate(other)
        dataset = dataset.map(lambda example: {name: example[name] for name in _READ})
        if split == "train":
            dataset = dataset.filter(self._is_usable)
        return dataset.shard(shard_info.num_shards, shard_info.index) if shard_info else dataset

    def _is_usable(self, example: Mapping[str, tf.Tensor]) -> tf.Tensor:
        def have(fields: Sequence[str]) -> list[tf.Tensor]:
            return [tf.reduce_any(example[field] != "") for field in fields]

        needed = tf.reduce_all(have(["article", *self.spec.given]))
        return needed & tf.reduce_any(have(self.spec.targets))
