"""From one record's bytes to text or a JSON object, with errors that name the place."""

import json
from collections.abc import Iterator
from typing import Any

from ringkas.errors import UserError

Records = Iterator[tuple[str, dict[str, Any]]]

# Room for the longest text, even if JSON spells each character as two \uXXXX escapes.
MAX_RECORD_BYTES = 32 * 2**20


def decode(data: bytes, place: str) -> str:
    if len(data) > MAX_RECORD_BYTES:
        raise UserError(
            f"{place}: The record is over the limit of {MAX_RECORD_BYTES // 2**20} MiB. "
            "Give JSON Lines, with one article on each line."
        )
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(
            f"{place}: Not UTF-8 text (byte {error.object[error.start]:#04x}). "
            "Save the file as UTF-8."
        ) from None
    if "\0" in text:
        raise UserError(f"{place}: Not UTF-8 text (it holds zero bytes). Save the file as UTF-8.")
    return text


def parse_object(text: str, place: str) -> dict[str, Any]:
    if text.lstrip().startswith("["):
        raise UserError(
            f"{place}: Found a JSON array. Write one object on each line, as `jq -c '.[]'` does."
        )
    try:
        record = json.loads(text)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{place}: Not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno}). "
            "Each record must be one whole object, on one line."
        ) from None
    except RecursionError:
        raise UserError(f"{place}: The JSON is nested too deeply. Flatten the record.") from None
    except ValueError:
        raise UserError(f"{place}: A number has too many digits. Put it in quotes.") from None
    if not isinstance(record, dict):
        raise UserError(f'{place}: Not a JSON object. Write a record as {{"article": "..."}}.')
    return record
