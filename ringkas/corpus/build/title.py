"""Finds a page's headline, without the site's name that a window's title mostly has."""

import itertools
import re

from lxml.html import HtmlElement

from ringkas.corpus.build.elements import fingerprint, prose_length, text_of
from ringkas.corpus.build.metadata import Metadata

_CJK = r"[\u2e80-\U0003ffff]"
_SEPARATOR = re.compile(
    rf"(\s[-–—·•»/:]+\s|:\s|\s?[|｜：]\s?|[-_－]{{1,2}}(?={_CJK})|(?<={_CJK})[-_－]{{1,2}})"
)
_BARE_SEPARATOR = re.compile(r"[-_–—－]")  # These may also stand within a word.
_QUOTATION = re.compile(r"«[^«»]*+»")
# No headline has an underscore beside a Chinese or Japanese letter.
_UNDERSCORE = re.compile(rf"(?<={_CJK})_|_(?={_CJK})")
# A last part that ends in "net", "daily", "news", "online" or "channel".
_CJK_SITE = re.compile(
    r"\s?[-－]{1,2}\s?\w{1,10}(?:[网網报報]|新[闻聞]|在[线線]|[频頻]道|ニュース)\Z"
)
_HOST = re.compile(r"//(?:www\.)?([^/:]+)")
_HOME_LINK = "//a[@href='/' or @rel='home']"
_INNER = "(//article|//main)"
_MOST_PARTS = 9


def choose_title(page: HtmlElement, linked: Metadata, tags: Metadata, url: str) -> str:
    hosts = [name for host in _HOST.findall(url)[:1] for name in (host, *host.split(".")[:-1])]
    logos = [*map(text_of, page.xpath(_HOME_LINK)), *page.xpath(f"{_HOME_LINK}//img/@alt")]
    declared = _name_parts(linked.site_name, tags.site_name)
    site = declared | _name_parts(*hosts, *logos)

    def headings(path: str) -> list[str]:
        texts = map(text_of, page.xpath(path))
        return [text for text in texts if text and fingerprint(text) not in site]

    title = _without_site_name(linked.title or tags.title, site)
    parts = _parts(title)
    ends = {fingerprint("".join(end)) for n in range(_MOST_PARTS) for end in (parts[:n], parts[n:])}
    ends.discard("")
    # A heading that repeats the title's start or end is the headline.
    lesser = f"{_INNER}[not(.//h1)]//*[self::h2 or self::h3]"
    for path in (f"{_INNER}//h1", f"//h1 | {lesser}", "/*[not(//h1)]//h2"):
        if shown := [text for text in headings(path) if fingerprint(text) in ends]:
            return max(shown, key=len)
    if not linked.title and (inner := headings(f"{_INNER}//h1")):
        return inner[0]
    likeliest = _likeliest_part(title, declared, is_headline=bool(linked.title))
    return _shown_start(page, title, likeliest) or likeliest or next(iter(headings("//h1")), "")


def _name_parts(*names: str) -> set[str]:
    """Returns the fingerprints of the names and of their parts, as a slogan may follow a name."""
    return {fingerprint(part) for name in names for part in (name, *_parts(name))} - {""}


def _parts(title: str) -> list[str]:
    """Splits a title, with the separators at the odd places. A `»` that closes a `«` is none."""
    masked = _QUOTATION.sub(lambda quotation: "x" * len(quotation[0]), title)
    cuts = [0, *(at for found in _SEPARATOR.finditer(masked) for at in found.span()), len(title)]
    return [title[start:end] for start, end in itertools.pairwise(cuts)]


def _without_site_name(title: str, site: set[str]) -> str:
    """Cuts the title before the part that is the site's name, or after it if it comes first."""
    parts = _parts(title)
    for place in range(0, len(parts), 2):
        if fingerprint(parts[place]) in site and len(parts) > 1:
            return "".join(parts[: place - 1] if place else parts[2:])
    return title


def _shown_start(page: HtmlElement, title: str, likeliest: str) -> str:
    """Returns the title up to a separator, if the page shows just that in any element."""
    separators = [*_SEPARATOR.finditer(title), *_BARE_SEPARATOR.finditer(title)]
    cuts = sorted({separator.start() for separator in separators})[-_MOST_PARTS:]
    # A start that is shorter than a later part is more likely a section's name, or just a word.
    bounds = itertools.pairwise([0, *cuts, len(title)])
    longest = max(prose_length(title[start:end]) for start, end in bounds)
    starts = [title[:cut].strip() for cut in cuts if prose_length(title[:cut]) >= longest]
    if not starts:
        return ""
    texts = page.xpath("//body//text()[not(ancestor::a|ancestor::nav)]")
    shown = {fingerprint(text) for text in texts if len(text.strip()) <= len(title)} - {""}
    found = [text for text in (likeliest, *starts) if fingerprint(text) in shown]
    return max(found, key=len, default="")


def _likeliest_part(title: str, site: set[str], *, is_headline: bool) -> str:
    """Returns the title without the parts that can only be a site's or a section's name."""
    for bare in list(_BARE_SEPARATOR.finditer(title))[-_MOST_PARTS:]:
        if bare.start() and fingerprint(title[bare.end() :]) in site:
            title = title[: bare.start()].strip()
            break
    if is_headline:
        return title
    title = max(re.split("[|｜]", title), key=len).strip()
    title = max(_UNDERSCORE.split(title), key=prose_length).strip()
    if not _CJK_SITE.search(title):
        return title
    return _CJK_SITE.sub("", title).partition("--")[0]  # The sections come between the two.
