"""The README of an export to transformers, which shows how to give the model an article."""

from collections.abc import Mapping, Sequence
from typing import Any

from ringkas.models.masked_lm import MaskedLMConfig
from ringkas.models.network import NetworkConfig
from ringkas.spec.decoding import OTHER
from ringkas.spec.model import ModelSpec
from ringkas.vocabulary.base import ARTICLE, MARKERS, SEPARATOR, is_list_field, marker_of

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
from transformers import {model_class}, AutoTokenizer, GenerationConfig

folder, article = ".", "The body."
model = {model_class}.from_pretrained(folder)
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
settings = GenerationConfig.from_pretrained(folder, "generation_{field}.json")
{writing}
print(tokenizer.decode(written, skip_special_tokens=True))
```
"""
_WITH_ENCODER = """\
output = model.generate(
    input_ids=torch.tensor([source]),
    decoder_input_ids=torch.tensor([prefix]),
    generation_config=settings,
)
written = output[0, len(prefix) :]"""
_DECODER_ONLY = """\
prompt = torch.tensor([source + prefix])
output = model.generate(prompt, attention_mask=torch.ones_like(prompt), generation_config=settings)
written = output[0, prompt.shape[1] :]"""
_MASKED = """
# transformers has no `generate` for a masked model, so this is a greedy search, with no cache.
written = []
while len(written) < settings.max_new_tokens and tokenizer.eos_token_id not in written:
    tokens = torch.tensor([[*source, *prefix, *written, {mask_id}]])  # The last is the mask token.
    places = torch.arange(tokens.shape[1])[None]
    # Every token sees the source, and a target's also sees those up to itself.
    sees = (places < len(source)) | (places <= places.T)
    logits = model(
        tokens,
        attention_mask=sees[None, None],
        position_ids=places + {position_offset},
        token_type_ids=(places >= len(source)) * {target_type},
    ).logits[0, -1]
    logits[settings.suppress_tokens] = -torch.inf
    written.append(logits.argmax().item())"""
_LANGUAGES = "\nThe source opens with the article's language id, and the prefix has the answer's.\n"


def model_card(
    config: NetworkConfig,
    spec: ModelSpec,
    roles: Mapping[str, Any],
    fields: Sequence[str],
    step: int,
) -> str:
    """Returns the card. `roles` names the special tokens, and the first field is the example's."""
    languages = roles.get("languages") or {}
    read, written = next(iter(spec.translates.items()), ("en", "en"))
    opening = languages.get(written, roles.get("opening"))
    source_opening = languages.get(read, roles.get("opening"))
    start = list(dict.fromkeys(filter(None, [roles["start"], opening])))
    if roles.get("continues_source"):
        start = []

    def prefix(field: str) -> list[str]:
        return start[:1] if field == OTHER else [*start, marker_of(field)]

    def example(field: str) -> list[str]:
        is_list = is_list_field(field, spec.own_fields)
        return [marker_of(field), *(["one", SEPARATOR, "two"] if is_list else [f"The {field}"])]

    def sources(field: str) -> list[list[str]]:
        """Returns the markers and texts of each source from which the field is written."""
        marker = prefix(field)[-1:] if spec.marker_in_source else []
        return [
            [*marker, *(part for name in given for part in example(name)), ARTICLE, _BODY]
            for given in spec.fields.get(field, [])
        ] or [["The task's inputs."]]

    def code(part: str) -> str:
        if part in (*MARKERS, *map(marker_of, spec.own_fields), source_opening):
            return f'ids(["{part}"])'
        return "encode(tokenizer, article)" if part == _BODY else f'encode(tokenizer, "{part}")'

    model_class, writing = _writing(config)
    card = _CARD.format(
        model_class=model_class,
        writing=writing,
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


def _writing(config: NetworkConfig) -> tuple[str, str]:
    """Returns transformers' class for the model, and the example's lines that make it write."""
    if isinstance(config, MaskedLMConfig):
        return "AutoModelForMaskedLM", _MASKED.format(
            mask_id=config.mask_id,
            position_offset=config.position_offset,
            target_type=min(1, config.token_types - 1),
        )
    if config.has_encoder:
        return "AutoModelForSeq2SeqLM", _WITH_ENCODER
    return "AutoModelForCausalLM", _DECODER_ONLY
