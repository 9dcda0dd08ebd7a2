"""Tells a job whose model does not know its corpus's language which packaged model does."""

import logging
from collections import Counter
from fnmatch import fnmatchcase

from ringkas.jobs.survey import Survey
from ringkas.text.languages import language_name
from ringkas.vocabulary.base import ByteVocabulary, Vocabulary

_logger = logging.getLogger(__name__)
# Those of its pretraining corpus, CC-100 (Conneau et al., 2020).
_XLM_R = """
    af am ar as az be bg bn br bs ca cs cy da de el en eo es et eu fa fi fr fy ga gd gl gu ha he hi
    hr hu hy id is it ja jv ka kk km kn ko ku ky la lo lt lv mg mk ml mn mr ms my nb ne nl no om or
    pa pl ps pt ro ru sa sd si sk sl so sq sr su sv sw ta te th tl tr ug uk ur uz vi xh yi zh
""".split()  # noqa: SIM905
# By a glob over names on the hub. Any other model is judged by its vocabulary.
_ONE_LANGUAGE = {
    "google/flan-t5-*": "en",
    "google-t5/*": "en",
    "HuggingFaceTB/SmolLM2-*": "en",
    "FacebookAI/roberta-*": "en",
    "facebook/bart-*": "en",
    "indolem/*": "id",
}
_MULTILINGUAL = ("FacebookAI/xlm-*", "google/mt5-*", "google/*gemma*", "Qwen/*", "*multilingual*")
_COMMONEST_WORDS = 100
_FEW_WHOLE = 0.5  # Of those. An English vocabulary has a tenth of Indonesian's, XLM-R's 86%.
_SMALL_SHARE = 0.02  # Of the articles. Fewer may be stray articles.


def warn_of_unknown_languages(name: str, vocabulary: Vocabulary, survey: Survey) -> None:
    """`name` is the initial checkpoint's."""
    unknown = [
        language
        for language, articles in sorted(survey.languages.items())
        if language in _XLM_R
        and articles > _SMALL_SHARE * survey.languages.total()
        and not _knows(name, vocabulary, language, survey.words[language])
    ]
    if unknown:
        _logger.warning(
            "%s does not seem to know %s, so it will mostly copy the article. "
            "models/xlm_roberta_base.gin does.",
            name,
            " or ".join(map(language_name, unknown)),
        )


def _knows(name: str, vocabulary: Vocabulary, language: str, words: Counter[str]) -> bool:
    for glob, own in _ONE_LANGUAGE.items():
        if fnmatchcase(name, glob):
            return language == own
    if isinstance(vocabulary, ByteVocabulary) or any(fnmatchcase(name, x) for x in _MULTILINGUAL):
        return True
    commonest = [word for word, _ in words.most_common(_COMMONEST_WORDS)]
    return sum(_is_whole(word, vocabulary) for word in commonest) >= _FEW_WHOLE * len(commonest)


def _is_whole(word: str, vocabulary: Vocabulary) -> bool:
    """Whether one piece spells it, with or without the space before it."""
    ids = vocabulary.encode(f" {word}")
    return vocabulary.decode(ids[-1:]) == word
