"""The form in which two spellings of a word or phrase are compared."""

import unicodedata

import regex

# ZWJ, ZWNJ, soft hyphens, direction marks and the like.
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}+")


def normal_form(text: str) -> str:
    """NFC, case-folded, with one kind of apostrophe, single spaces and nothing invisible."""
    if text.isascii():
        return " ".join(text.lower().split())
    visible = _INVISIBLE.sub("", text).replace("’", "'").replace("ʼ", "'")
    # Unicode's canonical caseless match: folding does not preserve a normal form.
    folded = unicodedata.normalize("NFD", visible).casefold()
    return " ".join(unicodedata.normalize("NFC", folded).split())
