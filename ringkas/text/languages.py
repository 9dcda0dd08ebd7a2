"""The 20 languages: the code for each way of naming one, and detection with py3langid."""

import functools
import importlib.util
import logging
from typing import Any

from ringkas.errors import UserError

_NAMES = {
    "en": "English",
    "zh": "Chinese",
    "es": "Spanish",
    "ru": "Russian",
    "fr": "French",
    "uk": "Ukrainian",
    "pt": "Portuguese",
    "ja": "Japanese",
    "ta": "Tamil",
    "hi": "Hindi",
    "mr": "Marathi",
    "gu": "Gujarati",
    "bn": "Bengali",
    "si": "Sinhala",
    "ur": "Urdu",
    "ps": "Pashto",
    "id": "Indonesian",
    "te": "Telugu",
    "pa": "Punjabi",
    "ne": "Nepali",
}
LANGUAGES = tuple(_NAMES)

# MAKED's paper names Japanese and Ukrainian by their countries' codes.
_COMMON_SPELLINGS = (
    {code: code for code in _NAMES}
    | {name.casefold(): code for code, name in _NAMES.items()}
    | {"jp": "ja", "ua": "uk"}
)
_SAMPLE_CHARACTERS = 2000
# A few words fit many of the model's languages, so one outside the 20 has to be a clear winner.
_CLEAR_WINNER = 0.8
# "No language", and near twins that the model takes plain Indonesian and Chinese for.
_NEVER_CHOSEN = ("zxx", "ms", "wuu", "yue")


@functools.lru_cache(maxsize=1024)
def language_code(name: str) -> str:
    """Returns the ISO 639 code for a code, tag or name such as `ID`, `id-ID` or `Indonesian`."""
    spelling = name.strip().casefold()
    code = _COMMON_SPELLINGS.get(spelling) or _look_up(spelling)
    if code is None:
        raise UserError(
            f"Unknown language {name[:40]!r}. Give a name such as Indonesian, or an ISO 639 code "
            f"such as {', '.join(LANGUAGES)}."
        )
    if code not in _NAMES:
        _announce_generic_rules(code)
    return code


def language_name(code: str) -> str:
    """Returns the English name of one of the 20 languages, and for any other its code."""
    return _NAMES.get(code, code)


def _has_names() -> bool:
    """Whether the names of all languages are installed. The small install has only the 20."""
    return importlib.util.find_spec("language_data") is not None


def _look_up(spelling: str) -> str | None:
    import langcodes

    if langcodes.tag_is_valid(spelling):
        return langcodes.Language.get(spelling).prefer_macrolanguage().language
    if len(spelling) <= 3 and spelling.isascii():
        return None  # A mistyped code, though nearly each is the name of a language somewhere.
    if not _has_names():
        return None
    try:
        return langcodes.find(spelling).prefer_macrolanguage().language
    except LookupError:
        return None


@functools.cache
def _announce_generic_rules(code: str) -> None:
    import langcodes

    logging.getLogger(__name__).warning(
        "%s (%s) is not among the 20 tested languages, so it gets generic rules.",
        langcodes.Language.get(code).display_name() if _has_names() else "A language",
        code,
    )


def detect_language(text: str) -> str:
    """Returns the code of the text's likeliest language; `en` for a text without letters."""
    sample = text.lstrip()[:_SAMPLE_CHARACTERS]
    if not any(map(str.isalpha, sample)):
        return "en"
    ranking = _identifier().rank(sample)
    best, probability = ranking[0]
    if probability >= _CLEAR_WINNER and best not in _NEVER_CHOSEN:
        return language_code(best)
    return next(code for code, _ in ranking if code in LANGUAGES)


@functools.cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
