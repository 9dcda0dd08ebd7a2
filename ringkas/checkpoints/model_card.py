"""The README of an export to transformers, which shows how to give the model an article."""

from collections.abc import Mapping, Sequence
from typing import Any

from ringkas.spec.model import ModelSpec
from ringkas.vocabulary.base import ARTICLE, MARKERS, TARGET_MARKERS

_GIVEN = {"title": ["[TITLE]", "The title"], "keyphrases": ["[KEYPHRASES]", "one", "<sep>", "two"]}
_BODY = "The body."
_CARD = """\
---
library_name: transformers
tags: [ringkas]
---

# {task}

Fine-tuned with ringkas on `{task}`; this is step {step}.

| Writes | The decoder starts with | From the source |
|---|---|---|
{rows}

Each marker is one token, and `<sep>` separates keyphrases. The example encodes each text alone and
puts the markers' ids between them, so an article that spells a marker stays text. Sources were cut
to {length} tokens in training.

```python
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, GenerationConfig

folder, article = ".", "The body."
model = AutoModelForSeq2SeqLM.from_pretrained(folder)
tokenizer = AutoTokenizer.from_pretrained(folder)
ids = tokenizer.convert_tokens_to_ids


def encode(tokenizer, text):
    # The same pieces, without the markers and other special tokens.
    backend, special = tokenizer.backend_tokenizer, tokenizer.added_tokens_decoder
    plain = type(backend)(backend.model)
    plain.normalizer, plain.pre_tokenizer = backend.normalizer, backend.pre_tokenizer
    return [tokenizer.unk_token_id if i in special else i for i in plain.encode(text).ids]


source = {source}
source = source[:{room}] + [tokenizer.eos_token_id]
prefix = ids({prefix})
output = model.generate(
    input_ids=torch.tensor([source]),
    decoder_input_ids=torch.tensor([prefix]),
    generation_config=GenerationConfig.from_pretrained(folder, "generation_{field}.json"),
)
print(tokenizer.decode(output[0, len(prefix) :], skip_special_tokens=True))
```
"""
_LANGUAGES = "\nThe source opens with the article's language id, and the prefix has the answer's.\n"


def model_card(spec: ModelSpec, roles: Mapping[str, Any], fields: Sequence[str], step: int) -> str:
    """Returns the card. `roles` names the special tokens, and the first field is the example's."""
    languages = roles.get("languages") or {}
    read, written = next(iter(spec.translates.items()), ("en", "en"))
    opening = languages.get(written, roles.get("opening"))
    source_opening = languages.get(read, roles.get("opening"))
    start = list(dict.fromkeys(filter(None, [roles["start"], opening])))

    def prefix(field: str) -> list[str]:
        return [*start, TARGET_MARKERS[field]] if field in TARGET_MARKERS else start[:1]

    def sources(field: str) -> list[list[str]]:
        """Returns the markers and texts of each source from which the field is written."""
        marker = prefix(field)[-1:] if spec.marker_in_source else []
        return [
            [*marker, *(part for name in given for part in _GIVEN[name]), ARTICLE, _BODY]
            for given in spec.fields.get(field, [])
        ] or [["The task's inputs."]]

    def code(part: str) -> str:
        if part in (*MARKERS, source_opening):
            return f'ids(["{part}"])'
        return "encode(tokenizer, article)" if part == _BODY else f'encode(tokenizer, "{part}")'

    card = _CARD.format(
        task=spec.task,
        step=step,
        rows="\n".join(
            f"| {field} | `{' '.join(prefix(field))}` | `{' '.join(source)}` |"
            for field in fields
            for source in sources(field)
        ),
        length=spec.lengths["inputs"],
        room=spec.lengths["inputs"] - 1,
        source=" + ".join(map(code, filter(None, [source_opening, *sources(fields[0])[0]]))),
        prefix=prefix(fields[0]),
        field=fields[0],
    )
    return card + _LANGUAGES if languages else card
