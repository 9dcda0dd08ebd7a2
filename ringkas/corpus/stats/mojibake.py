"""Finds text that was decoded with the wrong encoding, such as `â€œ` for `“`."""

import re

# ftfy knows UTF-8 that was read in a one-byte encoding. These are the other ways to go wrong.
_OTHER_DAMAGE = re.compile(
    "\ufffd"  # A decoder met bytes that its encoding lacks.
    "|锟斤拷|鈥[^\x00-\x7f]|銆[^\x00-\x7f]"  # UTF-8's punctuation, read as GBK.
    "|縺[^\x00-\x7f]縺"  # UTF-8's kana, read as Shift JIS.
    "|[À-ÖØ-öø-ÿ]{6}"  # Cyrillic, Greek or Arabic in a one-byte encoding, read as Latin-1.
)
_CONTEXT = 20


def find_mojibake(text: str) -> str:
    """Returns the first wrongly decoded passage, with some text around it, or nothing."""
    from ftfy.badness import BADNESS_RE

    text = text.replace("\xa0", " ")  # ftfy suspects these where real articles have them.
    if text.isascii() or not (found := _OTHER_DAMAGE.search(text) or BADNESS_RE.search(text)):
        return ""
    passage = text[max(0, found.start() - _CONTEXT) : found.end() + _CONTEXT]
    passage = " ".join(passage.split("\n"))
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in passage).strip()
