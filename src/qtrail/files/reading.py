"""Telling what a user's file, frame or array holds, and reading it as that."""

import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from qtrail.core.errors import QtrailError
from qtrail.core.world import World
from qtrail.files.cells import Cells, text_cells, workbook_cells
from qtrail.files.columns import FORM
from qtrail.files.frames import frame_source, is_table, matrix_cells
from qtrail.files.logs import Log, read_log
from qtrail.files.matrices import read_matrix
from qtrail.files.model_archive import is_model_file
from qtrail.files.options import TableOptions
from qtrail.files.sources import Reader, Source, reader
from qtrail.files.tally import tally
from qtrail.files.text import open_text
from qtrail.files.transitions import table_world
from qtrail.files.world_file import read_world_file
from qtrail.worlds.described import CustomGrid

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_JSON = (".jsonl", ".ndjson", ".json")
_PARQUET = (".parquet", ".pq")
_TILES = "SFHGMP#."


def read_world(source: Any, given: dict[str, Any]) -> World:
    with _reading(source) as (source, name):
        if _suffix(source) == ".toml":
            return read_world_file(source, given)
        if isinstance(source, list | tuple) and source and isinstance(source[0], str):
            return CustomGrid.create({"map": source} | given).named("map")
        if (world := _array_world(source, name, given)) is not None:
            return world
        how = {key: given[key] for key in given.keys() & {"sheet", "decimal"}}
        cells = _cells(source, TableOptions.create(how))
        if cells is not None and cells.header_row() is None and (rows := _map_rows(cells)):
            rest = {key: value for key, value in given.items() if key not in how}
            return CustomGrid.create({"map": rows} | rest).named(name)
        options = TableOptions.create(given)
        if cells is not None and cells.header_row() is None:
            return read_matrix(cells, name, options)
        with reader() as tables:
            table = _table(tables, source, cells)
            if "probability" in table.columns:
                return table_world(tally(table, options.mark, merge=False), name, options)
            log = read_log(tally(table, options.mark, merge=True), name, options)
        return log.estimate(options.gamma)


def read_log_from(source: Any, given: dict[str, Any]) -> Log:
    options = TableOptions.create(given)
    with _reading(source) as (source, name), reader() as tables:
        table = _table(tables, source, _cells(source, options))
        return read_log(tally(table, options.mark, merge=True), name, options)


@contextmanager
def _reading(source: Any) -> Iterator[tuple[Any, str]]:
    """The source and its name. Whatever goes wrong with a file is said of that file."""
    if not isinstance(source, str | os.PathLike):
        yield source, "data"
        return
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's own raises on ~typo)
    try:
        if not path.is_file():
            raise QtrailError("It is not a file." if path.exists() else "There is no such file.")
        if is_model_file(path):
            raise QtrailError("It is a saved model, not a world or a log. Evaluate or load it.")
        yield _load_arrays(path) if _suffix(path) in (".npy", ".npz") else path, path.name
    except QtrailError as error:
        raise QtrailError(f"{source}: {error}") from None
    except UnicodeError:
        raise QtrailError(f"{source}: It mixes text encodings. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise QtrailError(f"Cannot read {source}: {cause}.") from None


def _suffix(source: Any) -> str:
    return Path(source.name.lower().removesuffix(".gz")).suffix if isinstance(source, Path) else ""


def _load_arrays(path: Path) -> Any:
    try:
        with path.open("rb") as stream:
            loaded = np.load(stream, allow_pickle=False)
            return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, zipfile.BadZipFile):
        raise QtrailError("It does not hold plain NumPy arrays.") from None


def _array_world(source: Any, name: str, given: dict[str, Any]) -> World | None:
    if isinstance(source, Path) or is_table(source):
        return None
    from qtrail.files import arrays

    options = TableOptions.create(given)
    if isinstance(source, Mapping):
        source = arrays.named_arrays(source)
    elif not isinstance(source, list | tuple) or all(map(_is_row, source)):
        return arrays.square_world(source, name, options)
    return arrays.array_world(source, name, options, keep_gamma="gamma" in given)


def _is_row(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(np.isscalar, value))
    return getattr(value, "ndim", None) == 1


def _cells(source: Any, options: TableOptions) -> Cells | None:
    """None for the formats whose columns come with names and types."""
    if not isinstance(source, Path):
        return matrix_cells(source, options)
    if _suffix(source) in _WORKBOOKS:
        return workbook_cells(source, options)
    return None if _suffix(source) in _JSON + _PARQUET else text_cells(source)


def _map_rows(cells: Cells) -> str | list[str]:
    """The rows, if they look more like tiles than like rewards or words."""
    with cells.open() as stream:
        start = stream.read(10_000)
    if not start.strip():
        raise QtrailError("It is empty.")
    marks = [letter for letter in start.upper() if letter.isalnum() or letter in _TILES]
    letters_alone = cells.separator == " " and not any(map(str.isdigit, marks))
    if not letters_alone and 2 * sum(letter in _TILES for letter in marks) <= len(marks):
        return []
    if cells.separator == " ":
        with cells.open() as stream:
            return stream.read()
    rows = [[cell.strip() for cell in row] for row in cells.rows()]
    used = [at for row in rows for at, cell in enumerate(row) if cell]
    inside = slice(min(used, default=0), max(used, default=0) + 1)
    for number, row in enumerate(rows, 1):
        if any(row) and not all(row[inside]):
            raise QtrailError(f"Line {number} of the map has an empty cell. Write . for floor.")
    return ["".join(row) for row in rows]


def _table(tables: Reader, source: Any, cells: Cells | None) -> Source:
    if cells is not None:
        if (header_row := cells.header_row()) is None:
            raise QtrailError(f"No row of column names was found. {FORM}")
        return tables.delimited(cells, header_row)
    if _suffix(source) in _PARQUET:
        return tables.parquet(source)
    if _suffix(source) in _JSON:
        with open_text(source) as stream:
            return tables.json(stream)
    return frame_source(tables, source)
