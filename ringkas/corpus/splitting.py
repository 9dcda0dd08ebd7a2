"""MAKED's 80/10/10 split. An article's side depends on nothing but its own address."""

import hashlib
import re

from ringkas.corpus.article import Article

_ADDRESS = re.compile(r"(?:(?:https?:)?//)?(?:www\.|m\.)?(?P<host>[^/?#]*)(?P<path>[^?#]*)", re.I)
_SIDES = ("train",) * 8 + ("dev", "test")


def link_key(url: str) -> str:
    """The form in which two addresses of one page are equal, across bbc.com and bbc.co.uk."""
    address = _ADDRESS.match(url.strip())
    assert address  # The pattern matches the empty string.
    host, path = address["host"].lower(), address["path"].rstrip("/")
    if host in ("bbc.com", "bbc.co.uk"):
        return "bbc.com" + path.removesuffix(".amp")
    # Elsewhere the query may be what names the page.
    return host + path + url.strip()[address.end() :].partition("#")[0]


def split_of(article: Article) -> str:
    """A translation goes by its original's address, so that both fall on one side."""
    key = link_key(article.english_url or article.url or "") or article.id
    return _SIDES[int.from_bytes(hashlib.sha256(key.encode()).digest()) % len(_SIDES)]
