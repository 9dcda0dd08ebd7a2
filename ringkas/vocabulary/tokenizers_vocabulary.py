"""A vocabulary from a `tokenizer.json`, the only tokeniser file that transformers 5 saves."""

import json
import re
from collections.abc import Mapping, Sequence, Set
from functools import cached_property
from typing import Any

from tokenizers import Tokenizer, models

from ringkas.errors import UserError
from ringkas.vocabulary.base import MARKERS, RARE_SCORE, UNKNOWN, UNMATCHED_SCORE, Vocabulary
from ringkas.vocabulary.chat import ChatTemplate
from ringkas.vocabulary.normalizer import normalizer_keeping

FILLER = "<spare_row_"  # An export names the spare rows of its embedding matrix `<spare_row_N>`.
_OWN_MARKER = re.compile(r"\[[A-Z0-9_]+\]")  # In an export these follow `<sep>`.


class TokenizersVocabulary(Vocabulary):
    kind = "tokenizers"
    file_name = "tokenizer.json"

    def __init__(
        self,
        data: bytes,
        *,
        pad: str = "<pad>",
        start: str = "<pad>",
        end: str = "</s>",
        unknown: str = "<unk>",
        opening: str | None = None,
        languages: Mapping[str, str] | None = None,
        continues_source: bool = False,
        chat: ChatTemplate | None = None,
    ) -> None:
        """`pad` to `opening` name special tokens. `languages` has an opening for each language.

        Only prompts use `chat`, so no run stores it.
        """
        self.data, self._languages = data, dict(languages or {})
        roles = {"pad": pad, "start": start, "end": end, "unknown": unknown}
        self.options: dict[str, Any] = {**roles, "opening": opening, "languages": self._languages}
        if continues_source:  # Stored vocabularies are compared by their options.
            self.options["continues_source"] = True
        self.continues_source, self._chat = continues_source, chat
        self._tokenizer = tokenizer = self.as_tokenizer()
        tokenizer.encode_special_tokens = True  # Read their names in a text as ordinary words.
        self.pad_id, self.start_id = self._id(pad), self._id(start)
        self.end_id, self.unknown_id = self._id(end), self._id(unknown)
        self._opening = [self._id(opening)] if opening else []
        self.is_word_piece = isinstance(tokenizer.model, models.WordPiece)
        self.first_marker_id = max(tokenizer.get_vocab().values()) + 1
        special = {i for i, token in tokenizer.get_added_tokens_decoder().items() if token.special}
        self.control_ids = frozenset(
            {self.pad_id, self.start_id, self.end_id, *special} - {self.unknown_id}
        )

    def as_tokenizer(self) -> Tokenizer:
        description = json.loads(self.data)
        if not isinstance(description, dict):
            raise ValueError("it holds no JSON object")
        added = description.get("added_tokens", [])
        # An export ends with the markers and then fillers. Left in, they would be matched in text.
        names = [token["content"] for token in added if not token["content"].startswith(FILLER)]
        while names and _OWN_MARKER.fullmatch(names[-1]):
            names.pop()
        self.has_trained_markers = tuple(names[-len(MARKERS) :]) == MARKERS
        if self.has_trained_markers:
            del added[len(names) - len(MARKERS) :]
        description.update(truncation=None, padding=None, post_processor=None)
        return Tokenizer.from_str(json.dumps(description))

    def subset(self, ids: Sequence[int]) -> "TokenizersVocabulary":
        description = json.loads(self.as_tokenizer().to_str())
        model, new_ids = description["model"], {old: new for new, old in enumerate(ids)}
        if model["type"] == "Unigram":
            model["vocab"] = [model["vocab"][i] for i in ids if i < len(model["vocab"])]
            model["unk_id"] = new_ids.get(model["unk_id"])
        else:
            model["vocab"] = {x: new_ids[i] for x, i in model["vocab"].items() if i in new_ids}
        if model["type"] == "BPE":
            kept = model["vocab"].keys()
            model["merges"] = [[a, b] for a, b in model["merges"] if kept >= {a, b, a + b}]
        for token in description["added_tokens"]:
            token["id"] = new_ids[token["id"]]
        return TokenizersVocabulary(json.dumps(description).encode(), **self.options)

    def with_characters(self, new: Sequence[str], kept: Set[str]) -> "TokenizersVocabulary":
        description = json.loads(self.as_tokenizer().to_str())
        _move_added_tokens_into_model(description)
        model = description["model"]
        if model["type"] == "Unigram":
            model["vocab"] += [[character, RARE_SCORE] for character in new]
        else:
            model["vocab"] |= {x: i for i, x in enumerate(new, self.first_marker_id)}
        if kept:
            description["normalizer"] = normalizer_keeping(description["normalizer"], kept)
        return TokenizersVocabulary(json.dumps(description).encode(), **self.options)

    def with_added_tokens_as_pieces(self) -> "TokenizersVocabulary":
        """Returns it with a user's added tokens as pieces. As they are, each starts a new word."""
        added = self._tokenizer.get_added_tokens_decoder().values()
        letters = "".join(token.content for token in added if not token.special)
        if not letters or self.has_trained_markers:
            return self
        return self.with_characters([], kept=set(letters) - {" "})

    def piece_id(self, piece: str) -> int | None:
        return self._tokenizer.token_to_id(piece)

    def opening(self, language: str) -> list[int]:
        if not self._languages:
            return self._opening
        if language not in self._languages:
            raise UserError(
                f"The model has no language id for {language!r}, only for "
                f"{', '.join(sorted(self._languages))}. Leave those articles out, or use mT5."
            )
        return [self._id(self._languages[language])]

    def prompt_frame(self, language: str) -> tuple[list[int], list[int]]:
        if self._chat:
            return self._chat_frame
        if self.continues_source:  # After an end token, it would begin another document.
            return self._opening, self.encode("\n")
        return super().prompt_frame(language)

    @cached_property
    def _chat_frame(self) -> tuple[list[int], list[int]]:
        assert self._chat
        with_special_tokens = self.as_tokenizer()
        before, after = with_special_tokens.encode_batch(self._chat.frame)
        return before.ids, after.ids

    def _id(self, token: str) -> int:
        found = self._tokenizer.token_to_id(token)
        if found is None:
            raise UserError(f"The tokeniser has no {token} token. Use the model's own tokeniser.")
        return found

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def _decode(self, ids: list[int]) -> str:
        if self.unknown_id not in ids or not self._tokenizer.decoder:
            return self._tokenizer.decode(ids)
        pieces = [UNKNOWN if i == self.unknown_id else self._tokenizer.id_to_token(i) for i in ids]
        return self._tokenizer.decoder.decode(pieces)

    def _spell(self, control_id: int) -> list[int]:
        ids = map(self._tokenizer.token_to_id, self._tokenizer.id_to_token(control_id) or "")
        return [self.unknown_id if i is None else i for i in ids]


def _move_added_tokens_into_model(description: dict[str, Any]) -> None:
    """Gives the model of a `tokenizer.json` a piece for every id, so that more can follow."""
    model, added = description["model"], description["added_tokens"]
    if model["type"] != "Unigram":
        model["vocab"] |= {token["content"]: token["id"] for token in added}
        return
    pieces = model["vocab"]
    for token in sorted(added, key=lambda token: token["id"]):
        if token["content"] in MARKERS:  # The checkpoint's own, which would hide ours in an export.
            token.update(content=f"<unused_{token['id']}>", special=True)
        if token["special"]:
            pieces[token["id"] : token["id"] + 1] = [[token["content"], UNMATCHED_SCORE]]
        elif token["id"] >= len(pieces):
            pieces.append([token["content"].replace(" ", "▁"), 0.0])
    description["added_tokens"] = [token for token in added if token["special"]]
