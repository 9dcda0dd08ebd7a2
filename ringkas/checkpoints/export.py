"""Writes a checkpoint as a folder that transformers loads, or one for CTranslate2."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import safetensors.numpy
from etils import epath
from flax import traverse_util
from tokenizers import AddedToken, Tokenizer, processors

from ringkas.checkpoints.ctranslate2_folder import check_exportable, write_manifest
from ringkas.checkpoints.tensors import is_transposed
from ringkas.checkpoints.transformers_weights import LAYOUTS, MARKER_IN_SOURCE
from ringkas.checkpoints.weights import Weights, open_weights
from ringkas.errors import UserError, unknown_name
from ringkas.files import absolute, are_copies, atomic_folder, listing
from ringkas.spec.decoding import OTHER, Decoding
from ringkas.spec.model import ModelSpec
from ringkas.vocabulary.base import (
    ARTICLE,
    MARKERS,
    SEPARATOR,
    TARGET_MARKERS,
    ByteVocabulary,
    Vocabulary,
)
from ringkas.vocabulary.pretrained import EXPORTED_OPTIONS
from ringkas.vocabulary.tokenizers_vocabulary import FILLER

_LOOP_TOKENS, _LOOP_BYTES = 16, 64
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


def export(
    checkpoint: epath.PathLike, output_dir: epath.PathLike, format: str = "transformers"
) -> None:
    """Writes the weights, tokeniser and generation settings to a new or empty folder.

    `checkpoint` is a run folder, for its best checkpoint, or one `checkpoint_<step>` in it.
    `format` is `transformers` or `ctranslate2`.
    """
    if format not in _FORMATS:
        raise unknown_name("format", str(format), _FORMATS)
    write, own_file = _FORMATS[format]
    weights = open_weights(checkpoint, ours=True)
    _ = weights.spec
    folder = absolute(output_dir)
    not_empty = UserError(f"{output_dir} already exists and is not empty. Name a new folder.")
    is_taken = folder.exists() and (not folder.is_dir() or listing(folder))
    if is_taken and not (folder / own_file).exists():
        raise not_empty
    with atomic_folder(folder) as staged:
        write(weights, staged)
        # The same command may have been here before, and been killed.
        if folder.exists() and not are_copies(listing(folder), staged):
            raise not_empty


def _for_ctranslate2(weights: Weights, folder: epath.Path) -> None:
    from ringkas.checkpoints import ctranslate2_export  # It imports torch, if that is installed.

    config, vocabulary = weights.config, weights.vocabulary
    ctranslate2_export.check_family(config)
    for field in weights.spec.fields:
        check_exportable(field, weights.spec.decoding[field], {})
    tokenizer = _tokenizer(vocabulary, config.vocab_size)
    tokens = [str(tokenizer.id_to_token(row)) for row in range(config.vocab_size)]
    with tempfile.TemporaryDirectory() as name:  # CTranslate2 knows no buckets.
        local = epath.Path(name)
        ctranslate2_export.write_model(local, config, weights.read()[1], vocabulary, tokens)
        if vocabulary.file_name:
            (local / vocabulary.file_name).write_bytes(vocabulary.data)
        write_manifest(local, weights)
        for file in local.iterdir():
            (folder / file.name).write_bytes(file.read_bytes())


def _for_transformers(weights: Weights, folder: epath.Path) -> None:
    spec, config, vocabulary = weights.spec, weights.config, weights.vocabulary
    layout = LAYOUTS[config.family]
    flat = traverse_util.flatten_dict(weights.read()[1], sep="/")
    tensors = {
        name: flat[path].T if is_transposed(path) else flat[path]
        for path, name in layout.tensor_names(config).items()
    }
    tensors = layout.before_export(config, tensors)
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}

    fields = [field for field in TARGET_MARKERS if field in spec.fields] or [OTHER]
    tokenizer = _tokenizer(vocabulary, config.vocab_size)
    roles = _roles(vocabulary, tokenizer)
    tokenizer_config = _tokenizer_config(roles, spec)
    json_files = {
        "config.json": {
            **layout.write_config(config),
            **_token_ids(vocabulary),
            "tokenizer_class": tokenizer_config["tokenizer_class"],  # CTranslate2 reads it here.
            EXPORTED_OPTIONS: roles,
            **({MARKER_IN_SOURCE: True} if spec.marker_in_source else {}),
        },
        "tokenizer_config.json": tokenizer_config,
        "generation_config.json": _generation(spec, vocabulary, config.vocab_size, fields),
        **{
            f"generation_{f}.json": _generation(spec, vocabulary, config.vocab_size, [f])
            for f in fields
        },
    }
    (folder / "model.safetensors").write_bytes(safetensors.numpy.save(tensors, {"format": "pt"}))
    (folder / "tokenizer.json").write_text(tokenizer.to_str())
    (folder / "README.md").write_text(_model_card(spec, roles, fields, weights.step))
    for name, content in json_files.items():
        (folder / name).write_text(json.dumps(content, indent=2) + "\n")


# Each format's writer, and the file that is first in place after an interrupted export.
_FORMATS = {
    "transformers": (_for_transformers, "README.md"),
    "ctranslate2": (_for_ctranslate2, "config.json"),
}


def _tokenizer(vocabulary: Vocabulary, rows: int) -> Tokenizer:
    """Returns the tokeniser with the markers. CTranslate2 needs a token for each embedding row."""
    tokenizer = vocabulary.as_tokenizer()
    for marker in MARKERS:
        # `<sep>` is not special, so that it survives `skip_special_tokens`.
        special = marker != SEPARATOR
        token = AddedToken(marker, lstrip=True, rstrip=True, normalized=False, special=special)
        tokenizer.add_tokens([token])
        if tokenizer.token_to_id(marker) != vocabulary.marker_id(marker):
            raise UserError(
                f"The run's tokeniser has a {marker} of its own, so it cannot take ours."
            )
    tokenizer.add_special_tokens([f"{FILLER}{row}>" for row in range(vocabulary.size, rows)])
    end, opening = tokenizer.id_to_token(vocabulary.end_id), vocabulary.options.get("opening")
    template = [token for token in (opening, "$A", end) if token]
    ids = [(token, tokenizer.token_to_id(token)) for token in template if token != "$A"]
    tokenizer.post_processor = processors.TemplateProcessing(template, special_tokens=ids)
    return tokenizer


def _roles(vocabulary: Vocabulary, tokenizer: Tokenizer) -> dict[str, Any]:
    """Returns the options with which `TokenizersVocabulary` reads the exported tokeniser."""
    roles = ("pad", "start", "end", "unknown")
    named = {role: tokenizer.id_to_token(getattr(vocabulary, f"{role}_id")) for role in roles}
    return {**vocabulary.options, **named}


def _tokenizer_config(roles: dict[str, Any], spec: ModelSpec) -> dict[str, Any]:
    # The plain class uses `tokenizer.json` as it is. mBART's adds the language id.
    kind = "MBart50Tokenizer" if roles.get("languages") else "PreTrainedTokenizerFast"
    return {
        "tokenizer_class": kind,
        "bos_token": "<s>" if roles.get("languages") else roles.get("opening"),  # For CTranslate2.
        "pad_token": roles["pad"],
        "eos_token": roles["end"],
        "unk_token": roles["unknown"],
        "model_max_length": spec.lengths["inputs"],
        "model_input_names": ["input_ids", "attention_mask"],
    }


def _token_ids(vocabulary: Vocabulary) -> dict[str, int]:
    return {
        "pad_token_id": vocabulary.pad_id,
        "eos_token_id": vocabulary.end_id,
        "decoder_start_token_id": vocabulary.start_id,
    }


def _generation(
    spec: ModelSpec, vocabulary: Vocabulary, rows: int, fields: list[str]
) -> dict[str, Any]:
    """Returns the first field's generation config. It allows the tokens of all the `fields`."""
    field = fields[0]
    banned = np.all([vocabulary.banned(each, rows) for each in fields], axis=0)
    decoding = spec.decoding[field]
    language = next(iter(vocabulary.options.get("languages") or [""]))
    prefix = [] if field == OTHER else vocabulary.target_prefix(field, language)
    settings: dict[str, Any] = _token_ids(vocabulary)
    if len(prefix) == 1:  # Then `generate` needs no `decoder_input_ids`.
        settings["forced_bos_token_id"], banned[prefix[0]] = prefix[0], False
    beams = 1 if decoding.samples else decoding.width
    if decoding.samples:
        sampling = decoding.temperature or 1.0, decoding.top_k or 0, decoding.top_p or 1.0
        settings |= dict(
            zip(("temperature", "top_k", "top_p"), sampling, strict=True), do_sample=True
        )
    if beams > 1:  # transformers refuses these in a greedy search.
        settings["length_penalty"] = decoding.length_penalty
        settings["early_stopping"] = decoding.early_stopping
    return settings | {
        "num_beams": beams,
        "no_repeat_ngram_size": _ban_size(decoding, vocabulary),
        "min_new_tokens": decoding.min_length,
        "max_new_tokens": spec.lengths["targets"] - len(prefix),
        "suppress_tokens": np.flatnonzero(banned).tolist(),
    }


def _ban_size(decoding: Decoding, vocabulary: Vocabulary) -> int:
    """transformers cannot search twice. By default it bans only a repeat as long as a loop."""
    if decoding.no_repeat_ngram is not None:
        return decoding.no_repeat_ngram
    return _LOOP_BYTES if isinstance(vocabulary, ByteVocabulary) else _LOOP_TOKENS


def _model_card(spec: ModelSpec, roles: Mapping[str, Any], fields: Sequence[str], step: int) -> str:
    """Returns the README, which shows how to give the model an article."""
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
