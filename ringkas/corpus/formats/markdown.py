"""Markdown with front matter in YAML, TOML or JSON, as Jekyll, Hugo and their like keep posts."""

import functools
import json
import os
import re
import tomllib
from typing import IO, Any

from ringkas.corpus.columns import fields_named, matching_columns
from ringkas.corpus.formats import cms
from ringkas.corpus.formats.streams import Records, at, read_chunks, whole_text
from ringkas.corpus.markup import PlainText, visible_text
from ringkas.corpus.options import Options
from ringkas.errors import UserError

_FENCE = re.compile(r"(---|\+\+\+)[ \t]*+\n")
_OPENING = re.compile(
    r"""\s*+(?:
        (?:---|\+\+\+) \s++ (?:\#.*+\s++)*+                   # A fence, and any comments
        (?:["']?\w[\w -]*+["']?[ ]*+[:=] | \[ | --- | \+\+\+)  # A key, a table or the next fence
      | \{\s*+"                                               # JSON
    )""",
    re.VERBOSE,
)
_DATED_NAME = re.compile(r"(\d{4}-\d\d-\d\d)-")
_SPACED_WORDS = re.compile(r"[^,;|\n#，、；]+")
_SPACES = re.compile(r" {2,}")
_FLAGS = {"true": True, "yes": True, "false": False, "no": False}
_NULLS = ("", "~", "null", "Null", "NULL")
_CODE_OR_TEMPLATE = re.compile(
    r"""
    (?P<code> ^(?P<fence>```|~~~).*?(?:^(?P=fence)|\Z) | `[^`\n]++` )
  | \{%-?\s*+comment\s*+-?%\}.*?(?:\{%-?\s*+endcomment\s*+-?%\}|\Z)
  | \{\{[^{}]*+\}\} | \{%[^{}]*+\}      # Hugo's shortcodes, and Liquid
  | \{:[^{}\n]*+\} | [ ]\{\#[\w-]++\}$  # An element's attributes
  | \[\^[\w-]++\]:?                     # A footnote's mark
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)


def read(stream: IO[Any], name: str, options: Options) -> Records:
    text = whole_text(read_chunks(stream, name, options), name)
    yield name, parse(text, name, options)


def has_front_matter(text: str) -> bool:
    return bool(_OPENING.match(text))


def parse(text: str, name: str, options: Options) -> dict[str, Any]:
    """Returns the front matter's keys, with the text that a reader would see as `article`."""
    with at(name):
        record, source = _split_front_matter(text)
        heading, body = _render(source)
    title = next((record[key] for key in matching_columns("title", tuple(record))), None)
    if heading and "title" not in fields_named(record, options):
        record["title"] = PlainText(heading)
    elif heading and heading != title:
        body = f"{heading}\n{body}".strip()
    record["article"] = PlainText(body)

    file_name = os.path.basename(name)
    if (dated := _DATED_NAME.match(file_name)) and not matching_columns("date", tuple(record)):
        record["date"] = dated[1]
    if isinstance(taxonomies := record.get("taxonomies"), dict):  # Zola's.
        record = taxonomies | record
    tags = record.get("tags")
    if isinstance(tags, str) and _SPACED_WORDS.fullmatch(tags) and not options.keyphrase_separator:
        record["tags"] = tags.split()  # As Jekyll does.
    is_draft, is_published = _pop_flag(record, "draft"), _pop_flag(record, "published")
    if file_name.startswith("_index."):
        record[cms.STATUS] = "section's page"
    elif is_draft or is_published is False or "_drafts" in re.split(r"[/\\]", name):
        record[cms.STATUS] = "draft"
    return record


def _split_front_matter(text: str) -> tuple[dict[str, Any], str]:
    import yaml

    if not has_front_matter(text):
        return {}, text
    try:
        if not (fence := _FENCE.match(text)):
            fields, end = json.JSONDecoder().raw_decode(text)
            return _filled(fields), text[end:]
        closing = r"\+\+\+" if fence[1] == "+++" else r"---|\.\.\."
        last = re.compile(rf"^(?:{closing})[ \t]*$", re.MULTILINE).search(text, fence.end())
        if not last:
            raise ValueError(f"no second {fence[1]} ends it")
        block = "\n" + text[fence.end() : last.start()]  # So that errors name the file's line.
        block = block.replace("\xa0", " ")  # Pasted from a page, it would be no indentation.
        # The base loader leaves all values text: a tag `no` or `1.10` is no flag or number.
        fields = tomllib.loads(block) if fence[1] == "+++" else yaml.load(block, yaml.BaseLoader)
        if not isinstance(fields, dict | None):
            raise ValueError("it has no `name: value` lines")
        return _filled(fields or {}), text[last.end() :]
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise UserError(
            f"The front matter cannot be read ({cause[:200]!r}). Mend it. A value with a colon "
            "needs quotes."
        ) from None


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    """Returns the fields with None for a blank one, and without the layout of folded texts."""
    texts = {key: _SPACES.sub(" ", x).strip() for key, x in fields.items() if isinstance(x, str)}
    return fields | {key: None if text in _NULLS else text for key, text in texts.items()}


def _render(source: str) -> tuple[str, str]:
    """Returns the top-level heading that opens the text, if one does, and the rest."""
    parser = _parser()
    references: dict[str, Any] = {}
    tokens = parser.parse(_CODE_OR_TEMPLATE.sub(lambda m: m["code"] or "", source), references)
    heading_end = 3 if tokens and tokens[0].tag == "h1" else 0  # Its start, its text and its end.
    heading = parser.renderer.render(tokens[:heading_end], parser.options, references)
    body = parser.renderer.render(tokens[heading_end:], parser.options, references)
    return visible_text(heading), visible_text(body)


@functools.cache
def _parser() -> Any:
    from markdown_it import MarkdownIt

    # This preset is CommonMark with tables and strikethrough.
    return MarkdownIt("js-default", {"html": True})


def _pop_flag(record: dict[str, Any], name: str) -> bool | None:
    """Removes and returns a key that is true or false. Elsewhere, `published` is a date."""
    for key in matching_columns(name, tuple(record)):
        if isinstance(record[key], str | bool) and (word := str(record[key]).lower()) in _FLAGS:
            del record[key]
            return _FLAGS[word]
    return None
