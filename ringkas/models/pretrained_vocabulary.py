"""Loads the vocabulary of a model that transformers saved, from a folder or the hub."""

from collections.abc import Callable

from ringkas.errors import UserError
from ringkas.models.model_files import ModelFiles
from ringkas.models.sentencepiece_vocabulary import SentencePieceVocabulary
from ringkas.models.tokenizers_vocabulary import TokenizersVocabulary
from ringkas.models.vocabulary import ByteVocabulary, Vocabulary


def load_vocabulary(name: str) -> Vocabulary:
    """The vocabulary of a model on the hub or in a folder; or, for `bytes`, UTF-8 bytes."""
    if name == "bytes":
        return ByteVocabulary()
    files = ModelFiles(name)
    read = _READERS[files.model_type(_READERS)]
    try:
        return read(files)
    except UserError:
        raise
    except Exception as error:  # The tokenizers library raises a bare Exception.
        raise UserError(
            f"The tokeniser of {name!r} is damaged ({error}). Save it again."
        ) from error


def _t5(files: ModelFiles) -> Vocabulary:
    path = files.require("spiece.model", "tokenizer.json")
    kind = SentencePieceVocabulary if path.name == "spiece.model" else TokenizersVocabulary
    return kind(path.read_bytes())


_READERS: dict[str, Callable[[ModelFiles], Vocabulary]] = {"t5": _t5, "mt5": _t5}
