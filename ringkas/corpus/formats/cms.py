"""Posts from WordPress, Ghost and Joomla: which are articles, and where their fields are."""

import collections
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from ringkas.corpus.columns import fields_named, matching_columns
from ringkas.corpus.formats.streams import Records
from ringkas.corpus.markup import html_to_text
from ringkas.corpus.options import Options
from ringkas.corpus.paths import Parts
from ringkas.corpus.spool import empty_spool

GHOST_TABLES = ("posts", "tags", "posts_tags", "posts_meta")
TAG_IDS = "tag ids"
# Where a reader notes what a record is, for `published_posts`.
TYPE, STATUS = "cms:type", "cms:status"
# The columns, other than the fields', that `flatten` reads.
STATUS_COLUMNS = (
    *("type", "status", "state", "access", "visibility"),
    *("post_type", "post_status", "post_password"),
)

_GHOST_FIELDS = {
    "article": ("html", "plaintext", "markdown"),  # `plaintext` spells out each link's address.
    "summary": ("custom_excerpt", "meta_description"),
}
_PUBLISHED = ("publish", "published", "live", "sent")
_DRAFTS = ("draft", "pending", "future", "scheduled", "unpublished")
# 1 is published, and 2 archived.
_JOOMLA_STATES: dict[float, str] = {0: "unpublished", -2: "trash"}
_JOOMLA_PLUGIN = re.compile(r"\{load(?:position|module|moduleid) [^{}]*+\}")
# WordPress shows a player in place of an address that has a line to itself.
_LONE_ADDRESS = re.compile(r"^[ \t]*+https?://[^\s<]++[ \t\r]*+$|<p>https?://[^\s<]++</p>", re.M)
# What WordPress, or its theme, puts after the words that it took for an excerpt.
_MORE = re.compile(
    r"(?:\[…\]|\[\.\.\.\]|…|\.\.\.)(?:\s*+(?:Continue reading|Read more).*)?\Z", re.I | re.S
)
_SHORTCODE = re.compile(
    r"\[(embed|audio|video)\b[^\[\]]*+\]\s*+https?://[^\s\[]*+\s*+\[/\1\]"
    r"""|\[[a-z][\w-]*+\s++[\w-]++=["'”″\w][^\[\]]*+\]"""
    r"|\[/[a-z][\w-]*+\]|\[(?:caption|gallery|[a-z]{2,}+_[a-z_]{2,}+)\]"
)


def published_posts(
    posts: Records, left_out: collections.Counter[str], *, is_named: bool
) -> Records:
    """Leaves out and counts drafts, previews, pages and attachments.

    A file without posts is an export of another type, such as `news`, and then that is read. So are
    the drafts in a file that has nothing published, if the user named that very file.
    """
    has_posts = False
    with empty_spool() as drafts, empty_spool() as others:
        for place, post in posts:
            kind = str(post.pop(TYPE, None) or "post").strip().lower()
            status = str(post.pop(STATUS, None) or "published").strip().lower()
            reason = status if kind == "post" else kind
            if kind == "post" and status in _PUBLISHED:
                has_posts = True
                yield place, post
                continue
            left_out[reason] += 1
            if not has_posts and status in _PUBLISHED:
                others.append((reason, place, post))
            elif not has_posts and kind == "post" and status in _DRAFTS:
                drafts.append((reason, place, post))
        if has_posts or (drafts and not is_named):
            return
        for reason, place, post in drafts or others:
            left_out -= collections.Counter([reason])
            yield place, post


def without_shortcodes(content: str) -> str:
    """Removes WordPress's `[gallery ids="1"]`, embeds and the like, but not an editor's `[sic]`."""
    content = _SHORTCODE.sub(" ", content.replace("[/caption]", "\n"))
    return _LONE_ADDRESS.sub("", content).strip()


def written_excerpt(excerpt: Any, content: Any) -> Any:
    """Returns the excerpt, or None if it is the body or its start, cut off by a program."""
    if not isinstance(excerpt, str) or not isinstance(content, str) or not excerpt:
        return excerpt
    text = html_to_text(excerpt).strip()
    opening = "".join(_MORE.sub("", text).split())
    if _MORE.search(text):
        # The body may open with a caption or a heading, which an excerpt leaves out.
        is_made = opening[:60] in "".join(html_to_text(content).split())
    else:
        is_made = len(content) < 2000 and opening == "".join(html_to_text(content).split())
    return None if is_made else excerpt


def flatten(record: dict[str, Any], options: Options) -> None:
    """Flattens, in place, a post from WordPress's or Ghost's API, or from a site's database."""
    names = tuple(record)

    def column(name: str) -> str:
        return next(iter(matching_columns(name, names)), "")

    if key := column("post_content"):
        if isinstance(record[key], str):
            record[key] = without_shortcodes(record[key])
        _note_status(record, column("post_type"), column("post_status"))
        if record.get(column("post_password")):
            record[STATUS] = "password-protected"
    elif _is_ghost_post(record):
        _note_status(record, "type", "status")
        if _is_ghost_preview(record):
            record[STATUS] = "preview of a post for members"
        _flatten_ghost(record, kept=dict(options.columns).values())
    elif "content.rendered" in record:  # pandas has flattened it.
        record[TAG_IDS] = record.pop("tags", None)
        _note_status(record, "type", "status")
        if _is_true(record.get("content.protected")) and not record["content.rendered"]:
            record[STATUS] = "password-protected"
        _drop_made_excerpt(record, "excerpt.rendered", "content.rendered")
    elif any(_is_rendered(record.get(key)) for key in ("content", "title")):
        _flatten_wordpress(record)
    elif record.keys() >= {"ID", "URL", "content"}:
        _note_status(record, "type", "status")  # WordPress.com's API.
        _drop_made_excerpt(record, "excerpt", "content")
    elif column("introtext"):
        _flatten_joomla(record, column, options)


def ghost_posts(tables: Mapping[str, Iterable[Any]], name: str) -> Records:
    """Joins the tables of Ghost's export. Only `posts` may be too large for memory."""
    tags = {str(tag.get("id")): tag for tag in _objects(tables.get("tags"))}
    metadata = {str(row.get("post_id")): row for row in _objects(tables.get("posts_meta"))}
    links = collections.defaultdict(list)
    unsorted = _objects(tables.get("posts_tags"))
    for link in sorted(unsorted, key=lambda link: _number(link.get("sort_order"))):
        links[str(link.get("post_id"))].append(tags.get(str(link.get("tag_id"))))
    for number, post in enumerate(_objects(tables["posts"]), 1):
        key = str(post.get("id"))
        record = metadata.get(key, {}) | post
        record["tags"] = links.get(key) or post.get("tags") or []
        record[STATUS] = "published"
        _note_status(record, "type", "status")
        if _number(record.pop("page", None)):  # Before version 3.
            record[TYPE] = "page"
        _flatten_ghost(record)
        yield f"{name}, post {number}", record


def _note_status(post: dict[str, Any], type_key: str, status_key: str) -> None:
    for note, key in ((TYPE, type_key), (STATUS, status_key)):
        if isinstance(post.get(key), str):
            post[note] = post.pop(key)


def _is_ghost_post(record: dict[str, Any]) -> bool:
    if "html" not in record and "plaintext" not in record:
        return False
    if "custom_excerpt" in record or "feature_image" in record:
        return True
    # A request may have asked for only some fields.
    has_other_body = "article" in fields_named(record, Options())
    return not has_other_body and ("access" in record or "visibility" in record)


def _is_ghost_preview(post: dict[str, Any]) -> bool:
    """Whether the Content API has cut the post at its paywall. The Admin API gives a `status`."""
    if post.get("access") is not None:
        return not _is_true(post["access"])
    is_for_members = post.get("visibility") in ("members", "paid", "tiers")
    is_whole = STATUS in post or "<!--members-only-->" in str(post.get("html"))
    return is_for_members and not is_whole


def _flatten_ghost(post: dict[str, Any], kept: Collection[str] = ()) -> None:
    """`kept` has the columns that the user named."""
    for field, keys in _GHOST_FIELDS.items():
        key = next(filter(post.get, keys), None)
        if key and key not in kept and not post.get(field):
            post[field] = post.pop(key)
    if "html" in post:  # A post may be empty, or only a picture.
        post.setdefault("article", "")
    # `excerpt` defaults to the body's start, and `language` to en_US whatever the post's is.
    for key in ("excerpt", "language"):
        if key not in kept:
            post.pop(key, None)
    if isinstance(tags := post.get("tags"), list):
        names = (tag.get("name") if isinstance(tag, dict) else tag for tag in tags)
        post["tags"] = [name for name in names if not str(name).startswith("#")]  # Internal ones.


def _flatten_wordpress(post: dict[str, Any]) -> None:
    _note_status(post, "type", "status")
    match post.get("content"):
        case {"protected": True}:
            post[STATUS] = "password-protected"
    match post.get("excerpt"):
        case {"raw": ""}:  # The editor wrote none.
            del post["excerpt"]
    for key, value in post.items():
        if _is_rendered(value):
            post[key] = value.get("rendered") or value.get("raw") or ""
    if isinstance(post.get("content"), str):  # The API leaves a page builder's shortcodes in.
        post["content"] = without_shortcodes(post["content"])
    _drop_made_excerpt(post, "excerpt", "content")
    match post.get("_embedded"), post.get("tags"):
        case {"wp:term": list(taxonomies)}, _:
            terms = (term for each in taxonomies for term in _objects(each))
            post["tags"] = [term for term in terms if term.get("taxonomy") == "post_tag"]
        case _, [int(), *_]:
            post[TAG_IDS] = post.pop("tags")


def _drop_made_excerpt(post: dict[str, Any], key: str, content_key: str) -> None:
    if key in post:
        post[key] = written_excerpt(post[key], post.get(content_key))


def _flatten_joomla(post: dict[str, Any], column: Callable[[str], str], options: Options) -> None:
    """Joins the two halves of the body, unless the user has named either for a field."""
    halves = [key for key in (column("introtext"), column("fulltext")) if key]
    for key in halves:
        if isinstance(post[key], str):
            post[key] = _JOOMLA_PLUGIN.sub("", post[key])
    is_named = any(matching_columns(name, tuple(halves)) for _, name in options.columns)
    if not is_named:
        post[halves[-1]] = Parts([post.pop(key) for key in halves])
    if (state := post.pop(column("state"), None)) is not None:
        post[STATUS] = _JOOMLA_STATES.get(_number(state, default=1))
    if post.get(column("language")) == "*":  # For all of the site's languages.
        del post[column("language")]
    post.pop(column("images"), None)  # The settings of two pictures, and no list.


def _is_true(flag: object) -> bool:
    return str(flag).strip().lower() in ("true", "1")


def _is_rendered(value: object) -> bool:
    return isinstance(value, dict) and ("rendered" in value or "raw" in value)


def _objects(rows: object) -> Iterable[dict[str, Any]]:
    return (row for row in rows if isinstance(row, dict)) if isinstance(rows, Iterable) else ()


def _number(value: Any, default: float = 0) -> float:
    """Returns a number or a flag, which a database dump may have as text."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return default
