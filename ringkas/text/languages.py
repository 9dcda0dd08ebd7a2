"""The 20 languages, and the code for each way of naming one."""

import functools
import logging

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


@functools.lru_cache(maxsize=1024)
def language_code(name: str) -> str:
    """The ISO 639 code for a code, tag or name such as `ID`, `id-ID` or `Indonesian`."""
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


def _look_up(spelling: str) -> str | None:
    import langcodes

    if langcodes.tag_is_valid(spelling):
        return langcodes.Language.get(spelling).prefer_macrolanguage().language
    if len(spelling) <= 3 and spelling.isascii():
        return None  # A mistyped code, though nearly each is the name of a language somewhere.
    try:
        return langcodes.find(spelling).prefer_macrolanguage().language
    except LookupError:
        return None


@functools.cache
def _announce_generic_rules(code: str) -> None:
    import langcodes

    logging.getLogger(__name__).warning(
        "%s (%s) is not among the 20 tested languages, so it gets generic rules.",
        langcodes.Language.get(code).display_name(),
        code,
    )
