"""A vocabulary from a `tokenizer.json`, which is all that transformers 5 saves of one."""

from tokenizers import Tokenizer

from ringkas.errors import UserError
from ringkas.models.vocabulary import MARKERS, Vocabulary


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
    ) -> None:
        self.data = data
        self.options = {"pad": pad, "start": start, "end": end, "unknown": unknown}
        self._tokenizer = tokenizer = Tokenizer.from_buffer(data)
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True  # Read their names in a text as ordinary words.
        self.pad_id, self.start_id = self._id(pad), self._id(start)
        self.end_id, self.unknown_id = self._id(end), self._id(unknown)
        self.first_marker_id = max(tokenizer.get_vocab().values()) + 1
        added = tokenizer.get_added_tokens_decoder()
        special = {i for i, token in added.items() if token.special or token.content in MARKERS}
        self.control_ids = frozenset(
            {self.pad_id, self.start_id, self.end_id, *special} - {self.unknown_id}
        )

    def _id(self, token: str) -> int:
        found = self._tokenizer.token_to_id(token)
        if found is None:
            raise UserError(f"The tokeniser has no {token} token. Use the model's own tokeniser.")
        return found

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def _decode(self, ids: list[int]) -> str:
        return self._tokenizer.decode(ids)

    def _spell(self, control_id: int) -> list[int]:
        ids = map(self._tokenizer.token_to_id, self._tokenizer.id_to_token(control_id))
        return [self.unknown_id if i is None else i for i in ids]
