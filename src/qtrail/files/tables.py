"""Tables as CSV that a spreadsheet reads as it was meant."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from qtrail.files.writing import replacing

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_PLAIN_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def as_spreadsheet_text(label: str) -> str:
    """With an apostrophe in front, if a spreadsheet would otherwise run it as a formula."""
    return f"'{label}" if _FORMULA.match(label) and not _PLAIN_NUMBER.fullmatch(label) else label


def encoded(text: str) -> bytes:
    """Excel takes a CSV file for UTF-8 only if it has a byte-order mark."""
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def csv_bytes(rows: Iterable[Sequence[Any]]) -> bytes:
    """Numbers keep every digit, an undefined one is empty, and no text can run as a formula."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return encoded(text.getvalue())


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return as_spreadsheet_text(value)
    return None if value != value else value


def write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    with replacing(path) as stream:
        stream.write(csv_bytes(rows))
