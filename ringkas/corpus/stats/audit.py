"""Duplicates, near-duplicates and repeated ids, within splits and across them."""

from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np

from ringkas.corpus.stats.copies import first_equal, first_similar
from ringkas.corpus.stats.fingerprints import MIN_HASHES
from ringkas.corpus.stats.measuring import Measures

_EXAMPLES = 20


class Audit:
    """Keeps about 350 bytes of each article. A group is one language's part of one split."""

    def __init__(self) -> None:
        self._ids: list[str] = []
        self._groups = array("q")
        self._keys, self._sketches = bytearray(), bytearray()

    def add(self, measures: Measures, group: int) -> None:
        if measures.body_key:  # Empty bodies are counted as such, and are nobody's copies.
            self._ids.append(measures.id)
            self._groups.append(group)
            self._keys += measures.body_key
            self._sketches += measures.min_hashes

    def finish(self, splits: Sequence[str]) -> tuple[dict[str, list[int]], list[dict[str, Any]]]:
        """Given each group's split: each count by group, and the first copies, leaks first."""
        groups = np.array(self._groups, int)
        split = first_equal(np.array(splits))[groups]
        equal = first_equal(np.frombuffer(self._keys, np.uint64))
        sketches = np.frombuffer(self._sketches, np.uint16).reshape(-1, MIN_HASHES)
        similar = first_similar(sketches, equal)
        places = np.arange(len(groups))
        leaked, nearly_leaked = split[equal] != split, split[similar] != split
        found = {
            "duplicates": equal != places,
            "near_duplicates": (similar != places) & (equal == places),
            "duplicates_across_splits": leaked,
            "near_duplicates_across_splits": nearly_leaked & ~leaked,
        }
        counts = {
            name: np.bincount(groups[mask], minlength=len(splits)).tolist()
            for name, mask in found.items()
        }
        original = np.where(leaked | (~nearly_leaked & (equal != places)), equal, similar)
        copies = places[original != places]
        examples = [
            {
                "split": splits[groups[place]],
                "id": self._ids[place],
                "original_split": splits[groups[original[place]]],
                "original_id": self._ids[original[place]],
                "exact": bool(original[place] == equal[place]),
            }
            for place in copies[np.argsort(~nearly_leaked[copies], kind="stable")][:_EXAMPLES]
        ]
        return counts, examples
