"""Finds and removes answers left in a body: a closing tag list, or an opening title or summary.

A model that is trained on such bodies learns to copy, and its test scores are inflated.
"""

import collections
import logging
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

import regex

from ringkas.corpus.article import TARGET_FIELDS, Article
from ringkas.corpus.cleaning import without_dateline

_NOTICES = {
    "keyphrases": "Bodies that end with their own tag list, which is left out: %s%s.",
    "title": "Bodies under a copy of their own title, which is left out: %s%s.",
}
_WARNING_SHARE = 0.02  # Fewer copied openings than this teach a model little.
_HEAD = 300  # Characters that may precede an opening, such as a byline.
_TAIL = 1000  # Characters in which a tag list must start.

_NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}\p{N}]+")
_LIST_START = regex.compile(r"(?:\n|[.!?…)\]\"”।۔]\s|[。！？])\s*+")
_LABEL = regex.compile(r"(?:[\p{L}\p{M}-]++ ?){1,3}+[:：—]")
# After one of these a list needs no colon, and one of the article's tags is proof enough.
_TAG_LABEL = regex.compile(
    r"""(?: tags? | tagged(?:[ ](?:with|as|in))? | keywords? | (?:related[ ])?topics
          | filed[ ]under | posted[ ]in | kata[ ]kunci | topik[ ]terkait | etiquetas | mots-clés
          | теги | метки ) \b [ ]?[:：]?""",
    regex.IGNORECASE | regex.VERBOSE,
)
_ITEM = regex.compile(r"[^\n,;|#•·，、；،]+")
_SENTENCE_END = regex.compile(r"[.!?…।۔。！？]")
_CLOSING = regex.compile(r"[^\p{L}\p{M}\p{N}\p{Pi}\p{Ps}\s]*+\s*+(?:[-–—|:.!?]\s++)?")
_PROSE_LINE = regex.compile(r"[.।۔。]\s*+(?<=\n)")
_CUT_OFF = regex.compile(r"\w{0,30}\W{0,3}(?:\.\.\.|…)\W{0,3}\Z", regex.REVERSE)
_logger = logging.getLogger(__name__)


def leaked_fields(article: Article) -> list[str]:
    """Returns the target fields that the body gives away. Only its two ends are searched."""
    untitled = _without_title(article)
    is_leaked = {
        "summary": _without_summary(untitled) is not untitled,
        "title": untitled is not article,
        "keyphrases": without_tag_list(article) is not article,
    }
    return [field for field in TARGET_FIELDS if is_leaked[field]]


def without_leaks(articles: Iterable[Article], source: str = "") -> Iterator[Article]:
    """Streams the articles without closing tag lists and headlines, and then logs their numbers."""
    counts: collections.Counter[str] = collections.Counter()
    yield from (remove_leaks(article, counts) for article in articles)
    report_leaks(counts, source)


def without_tag_lists(articles: Iterable[Article], source: str = "") -> Iterator[Article]:
    """Like `without_leaks`, where no title is written or scored."""
    count = 0
    for article in articles:
        cleaned = without_tag_list(article)
        count += cleaned is not article
        yield cleaned
    report_leaks({"keyphrases": count}, source)


def remove_leaks(article: Article, counts: collections.Counter[str]) -> Article:
    """Removes what is surely no part of the article's prose, and counts it by field."""
    untagged = without_tag_list(article)
    untitled = _without_title(untagged, own_line=True)
    counts["keyphrases"] += untagged is not article
    counts["title"] += untitled is not untagged
    return untitled


def report_leaks(counts: Mapping[str, int], source: str = "") -> None:
    for field, notice in _NOTICES.items():
        if count := counts.get(field):
            _logger.warning(notice, f"{count:,}", f" in {source}" if source else "")


def warn_of_openings(articles: Iterable[Article], fields: Collection[str] = TARGET_FIELDS) -> None:
    """Warns if 2% or more of the bodies open with a sentence that is one of `fields`.

    It is not removed: editors often reuse a lead, and then their drafts have it too.
    """
    counts: collections.Counter[str] = collections.Counter()
    total = 0
    for article in articles:
        total += 1
        counts.update(leaked_fields(article))
    for field in ("title", "summary"):
        if field in fields and counts[field] >= max(1, _WARNING_SHARE * total):
            _logger.warning(
                f"{counts[field]:,} of {total:,} bodies open with their own {field}, so a model "
                "learns to copy the lead. If your drafts lack it, `ringkas corpus convert "
                "--remove-openings` removes it."
            )


def without_tag_list(article: Article) -> Article:
    """Removes a closing list that consists mostly of the article's own keyphrases."""
    tags = sorted(set(map(_letters, article.keyphrases or ())) - {""}, key=len, reverse=True)
    body = article.article.rstrip()
    offset = max(0, len(body) - _TAIL)
    tail = _letters(body[offset:]) if tags else ""
    if present := [tag for tag in tags if tag in tail]:
        for start in _LIST_START.finditer(body, offset):
            if _is_tag_list(body[start.end() :], present, needed=min(2, len(tags))):
                return replace(article, article=body[: start.end()].rstrip())
    return article


def without_openings(article: Article) -> Article:
    """Removes the title and the summary from the start of the body."""
    return _without_summary(_without_title(article))


def _is_tag_list(text: str, tags: list[str], needed: int) -> bool:
    """Whether `text` is a run of tags, after a label such as `Tags:` and among a few others."""
    if label := _TAG_LABEL.match(text):
        needed = 1
    if len(tags) < needed:
        return False
    label = _LABEL.match(text) or label
    found: set[str] = set()
    others = 0
    for item in _ITEM.finditer(text, label.end() if label else 0):
        rest, own = _letters(item[0]), set()
        for tag in tags:  # Spaces alone may separate them, so one item can be several tags.
            if tag in rest:
                rest = rest.replace(tag, "")
                own.add(tag)
        if not rest:
            found |= own
            continue
        is_prose = len(item[0].split()) > 4 or len(rest) > 40 or _SENTENCE_END.search(item[0])
        if is_prose or not (found or label):
            return False
        others += 1
    return len(found) >= max(needed, others)


def _without_title(article: Article, own_line: bool = False) -> Article:
    """With `own_line`, a title that could be the first sentence of a paragraph stays."""
    body, title = article.article, article.title or ""
    if span := _opening(body, title):
        start, end = span
        closing = body[start:end].rstrip()[-1:]
        # The title "Flood" may be just the first word of "Flood waters rose".
        is_line = "\n" in body[start + len(body[start:end].rstrip()) : end]
        is_long = len(title.split()) > 2 or len(title) > 15
        starts_sentence = body[end : end + 1].isupper() and is_long
        is_sentence = starts_sentence or _SENTENCE_END.match(closing)
        if end < len(body) and (is_line or (is_sentence and not own_line)):
            return replace(article, article=body[:start] + body[end:])
    return article


def _without_summary(article: Article) -> Article:
    """A summary that is the whole body, or a teaser cut from it, is dropped and the body kept."""
    body, summary = article.article, article.summary or ""
    cut_off = _CUT_OFF.match(summary)
    text = summary[: cut_off.start()] if cut_off else summary
    if len(_letters(text)) < 10 or not (span := _opening(body, text)):
        return article
    start, end = span
    gap = _NOT_LETTERS.match(body[start:end][::-1])
    is_whole = gap and ("\n" in gap[0] or _SENTENCE_END.search(gap[0]))
    if cut_off or not is_whole or end == len(body):
        return replace(article, summary=None)
    return replace(article, article=body[:start] + body[end:])


def _opening(body: str, text: str) -> tuple[int, int] | None:
    """Returns the span of `text` and its closing marks, if it opens the body.

    A dateline, or lines such as a byline that are no sentences, may precede it. Case,
    spacing and punctuation may differ.
    """
    wanted, head = _letters(text), body[: _HEAD + 2 * len(text)]
    if not wanted or (index := _letters(head).find(wanted)) < 0:
        return None
    offsets = [at for at, character in enumerate(head) for _ in _letters(character)]
    first, last = offsets[index], offsets[index + len(wanted) - 1]
    line = body.rfind("\n", 0, first) + 1
    start = line + len(head[line:]) - len(without_dateline(head[line:]))
    start = start if start <= first else line  # The text has the dateline too.
    if line > _HEAD or _PROSE_LINE.search(body, 0, line) or _letters(body[start:first]):
        return None
    closing = _CLOSING.match(body, last + 1)
    assert closing  # The pattern matches the empty string.
    return start, closing.end()


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text).casefold()
