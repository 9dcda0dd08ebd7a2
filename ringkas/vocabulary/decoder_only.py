"""Reads a decoder-only model's tokeniser, whose special tokens have no fixed names or roles."""

import re
from collections.abc import Mapping
from typing import Any

from tokenizers import AddedToken, Tokenizer

from ringkas.errors import UserError
from ringkas.hub import ModelFiles
from ringkas.vocabulary.base import Vocabulary
from ringkas.vocabulary.chat import END_THINKING, ChatTemplate
from ringkas.vocabulary.tokenizers_vocabulary import TokenizersVocabulary

_TAG = re.compile(r"<.+>")


def read_decoder_only(files: ModelFiles) -> Vocabulary:
    tokenizer = Tokenizer.from_buffer(files.require("tokenizer.json").read_bytes())
    settings = files.optional_json("tokenizer_config.json")
    named = {
        key: value["content"] if isinstance(value, dict) else value
        for key in ("bos_token", "eos_token", "pad_token", "unk_token")
        if (value := settings.get(key))
    }
    template = _template(files, settings)
    end = _end_token(files, tokenizer, named, template)
    first = tokenizer.encode("a").tokens[0]
    opening = first if first == named.get("bos_token") else None

    # Tags such as `<think>` and `<tool_call>` steer the model, but are not listed as special.
    added = [token.content for _, token in sorted(tokenizer.get_added_tokens_decoder().items())]
    tags = list(filter(_TAG.fullmatch, added))
    # Bytes leave nothing unknown, so any token that never stands in a source will do.
    spare = (x for x in [named.get("unk_token"), *tags] if x and x not in template)
    unknown = next((x for x in spare if x not in (opening, end)), "<unknown>")
    tokenizer.add_special_tokens([AddedToken(x, normalized=False) for x in [*tags, unknown]])

    can_think = END_THINKING in tags or END_THINKING in template
    return TokenizersVocabulary(
        tokenizer.to_str().encode(),
        pad=named.get("pad_token", end),
        start=opening or end,
        end=end,
        unknown=unknown,
        opening=opening,
        continues_source=True,
        chat=ChatTemplate(template, named, can_think) if template else None,
    )


def _template(files: ModelFiles, settings: Mapping[str, Any]) -> str:
    if path := files.optional("chat_template.jinja"):
        return path.read_text()
    template = settings.get("chat_template") or ""
    if isinstance(template, list):
        return {each["name"]: each["template"] for each in template}.get("default", "")
    return template


def _end_token(
    files: ModelFiles, tokenizer: Tokenizer, named: Mapping[str, str], template: str
) -> str:
    """Returns the one of the model's end tokens that closes a turn, such as `<end_of_turn>`."""
    generation = files.json("config.json") | files.optional_json("generation_config.json")
    listed = generation.get("eos_token_id")
    ids = [listed] if isinstance(listed, int) else listed or []
    ends = [x for x in [named.get("eos_token"), *map(tokenizer.id_to_token, ids)] if x]
    if not ends:
        raise UserError(f"The tokeniser of {files.name!r} names no eos_token. Use the model's own.")
    return next((end for end in ends if end in template), ends[0])
