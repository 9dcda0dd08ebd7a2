"""Stop words and abbreviations: stopwordsiso's lists, and ours in `data/`."""

import functools
import tomllib
from importlib import resources

from ringkas.text.languages import language_code
from ringkas.text.morphology import INFLECTED, name_kind
from ringkas.text.normalization import indonesian_roots, normal_form, stem


@functools.cache
def stop_words(language: str) -> frozenset[str]:
    """Returns the stop words in normal form. The set is empty for a language without a list."""
    import stopwordsiso

    code = language_code(language)
    listed = _entries("stop_words", code, "all") or map(normal_form, stopwordsiso.stopwords(code))
    added = _entries("stop_words", code, "add")
    dropped = _entries("stop_words", code, "drop")
    return added.union(listed) - dropped - generic_words(code) - {""}


def generic_words(code: str) -> frozenset[str]:
    """Returns the nouns and adjectives that are too common to be a topic alone, such as "new"."""
    return _entries("stop_words", code, "generic")


def is_common_word(form: str, code: str) -> bool:
    """Whether a dictionary has this normal form as an ordinary word. Three languages have one."""
    if code == "en":
        from textblob.en import lexicon  # It keeps the capitals of names.

        return form in lexicon or form.removesuffix("s") in lexicon
    if code == "id":
        return stem(form, code) in indonesian_roots()
    return form in generic_words(code) or (code in INFLECTED and not name_kind(form, code))


def name_links(code: str) -> frozenset[str]:
    """Returns the lower-case words that can join the parts of a name, such as "of"."""
    return _entries("stop_words", code, "links")


def always_capitalised(code: str) -> frozenset[str]:
    """Returns the stop words whose capital is no sign of a name, such as "I" and "Mr"."""
    return _entries("stop_words", code, "capitalised")


def never_numbered(code: str) -> frozenset[str]:
    """Returns the words whose number makes a date or a price, and no name: "May", "Rp"."""
    return _entries("stop_words", code, "unnumbered")


def abbreviations(code: str) -> frozenset[str]:
    """Returns the words whose full stop seldom ends a sentence, such as "dr"."""
    return _entries("abbreviations", code, "words")


def number_labels(code: str) -> frozenset[str]:
    """Returns the words that are abbreviations only before a number, such as "no"."""
    return _entries("abbreviations", code, "labels")


@functools.cache
def _entries(file: str, code: str, key: str) -> frozenset[str]:
    """Returns a language's words under `key`, with those that any language has."""
    texts = [_load(file).get(section, {}).get(key, "") for section in ("any", code)]
    return frozenset(normal_form(" ".join(texts)).split())


@functools.cache
def _load(file: str) -> dict[str, dict[str, str]]:
    path = resources.files("ringkas.text") / "data" / f"{file}.toml"
    return tomllib.loads(path.read_text(encoding="utf-8"))
