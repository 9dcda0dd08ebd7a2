"""`ModelSpec`: what a model reads and writes, and how it is asked."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ringkas.spec.decoding import OTHER, Changes, Decoding, changed_decoding
from ringkas.vocabulary.base import TARGET_MARKERS, is_list_field

DEFAULT_LENGTHS = {"inputs": 512, "targets": 100}
DEFAULT_DECODING = dict.fromkeys((*TARGET_MARKERS, OTHER), Decoding())
ARTICLE_SLOT = "{article}"
DEFAULT_PROMPTS = {
    "summary": "Summarize this article: {article}",
    "title": "Write a title for this article: {article}",
    "keyphrases": "List the keywords of this article: {article}",
}


def default_decoding(own_fields: Iterable[str]) -> dict[str, Decoding]:
    return DEFAULT_DECODING | dict.fromkeys(own_fields, Decoding())


def default_prompts(own_fields: Mapping[str, str]) -> dict[str, str]:
    prompts = dict(DEFAULT_PROMPTS)
    for name in own_fields:
        verb = "List" if is_list_field(name, own_fields) else "Write"
        prompts[name] = f"{verb} the {name.replace('_', ' ')} of this article: {ARTICLE_SLOT}"
    return prompts


@dataclass(frozen=True)
class ModelSpec:
    """Runs and exports store it. A new field needs a default, which older ones then get."""

    # For each field that the model writes, the sets of fields that it is given with the body.
    fields: dict[str, list[list[str]]]
    task: str = ""  # The one that it learned. Another tool's weights have none.
    lengths: dict[str, int] = field(default_factory=DEFAULT_LENGTHS.copy)
    decoding: dict[str, Decoding] = field(default_factory=DEFAULT_DECODING.copy)  # By field.
    marker_in_source: bool = False  # Whether a source opens with its target's marker.
    # By field. Only weights that have not learned the markers have them, in the markers' place.
    prompts: dict[str, str] = field(default_factory=dict)
    # For a cross-lingual model: the language that it answers in, by the article's.
    translates: dict[str, str] = field(default_factory=dict)
    # Of the articles that it was trained on. They are empty where that is not known.
    languages: list[str] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    held_out_languages: list[str] = field(default_factory=list)
    held_out_corpora: list[str] = field(default_factory=list)
    # Each with what the pretrained vocabulary read in its place, which the model may still write.
    added_characters: dict[str, str] = field(default_factory=dict)
    # The kind of each field of one's own, in the order of their markers.
    own_fields: dict[str, str] = field(default_factory=dict)

    def with_decoding(self, changes: Changes) -> "ModelSpec":
        return dataclasses.replace(self, decoding=changed_decoding(self.decoding, changes))

    def with_lengths(self, changes: Mapping[str, int]) -> "ModelSpec":
        return dataclasses.replace(self, lengths={**self.lengths, **changes})

    def without_inputs(self, withheld: Iterable[str]) -> "ModelSpec":
        """Returns the model that writes only what it has learnt to without these fields."""
        names, fields = set(withheld), {}
        for name, inputs in self.fields.items():
            if kept := [given for given in inputs if names.isdisjoint(given)]:
                fields[name] = kept
        return dataclasses.replace(self, fields=fields)

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "ModelSpec":
        """Reads its own keys of `stored`, which may have others."""
        names = [each.name for each in dataclasses.fields(cls)]
        values = {name: stored[name] for name in names if name in stored}
        values["decoding"] = {name: Decoding(**how) for name, how in stored["decoding"].items()}
        return cls(**values)
