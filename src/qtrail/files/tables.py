"""Tables of figures as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from qtrail.files.exports import as_spreadsheet_text
from qtrail.files.writing import replacing


def csv_bytes(rows: Iterable[Sequence[Any]]) -> bytes:
    """Numbers keep every digit, and no text can run as a formula."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [as_spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row]
        for row in rows
    )
    # Excel takes a CSV file for UTF-8 only if it has a byte-order mark.
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")


def write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    with replacing(path) as stream:
        stream.write(csv_bytes(rows))
