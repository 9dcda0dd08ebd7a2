"""Tells a text's language, with the model that py3langid ships."""

import functools
from typing import TYPE_CHECKING

from ringkas.text.languages import LANGUAGES, language_code

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

_SAMPLE_CHARACTERS = 2000
# A few words fit many of the model's languages, so one outside the 20 has to be a clear winner.
_CLEAR_WINNER = 0.8
# "No language", and near twins that the model takes plain Indonesian and Chinese for.
_NEVER_CHOSEN = ("zxx", "ms", "wuu", "yue")


def detect_language(text: str) -> str:
    """The code of the text's likeliest language; `en` for a text without letters."""
    sample = text.lstrip()[:_SAMPLE_CHARACTERS]
    if not any(map(str.isalpha, sample)):
        return "en"
    ranking = _identifier().rank(sample)
    best, probability = ranking[0]
    if probability >= _CLEAR_WINNER and best not in _NEVER_CHOSEN:
        return language_code(best)
    return next(code for code, _ in ranking if code in LANGUAGES)


@functools.cache
def _identifier() -> "LanguageIdentifier":
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
