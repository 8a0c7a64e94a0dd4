"""Tables in the files of spreadsheets, Arrow, NumPy and MATLAB, each read by its own library."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from airloom_core.arrays import Array
from airloom_core.errors import BadInput
from airloom_core.files import limits
from airloom_core.files.array_files import library_errors, read_mat, read_npy
from airloom_core.files.cache import Arrays
from airloom_core.tables.cells import Cells
from airloom_core.tables.layout import SAMPLE_ROWS, Row
from airloom_core.tables.numbers import BETWEEN
from airloom_core.tables.table import joined, numbered_names, packed

_LARGEST_EXACT_INTEGER = 2**53


@contextmanager
def _needing_extra(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise BadInput(f"{path}: reading {kind} needs an extra; run pip install 'airloom[tables]'") from None


def read_workbook(path: Path, decimal: str | None, header: bool | None, sheet: str | None) -> Arrays:
    """A sheet is read as its text would be. A formula gives the value that was saved with it."""
    content = io.BytesIO(limits.text_bytes(path))
    if not zipfile.is_zipfile(content):
        raise BadInput(
            f"{path}: this is not a text file, but a truncated workbook or zip archive; get it again"
        )
    with library_errors(path, ".xlsx"), warnings.catch_warnings(action="ignore"):
        with zipfile.ZipFile(content) as archive:
            if "xl/workbook.xml" not in archive.namelist():
                raise BadInput(
                    f"{path}: this is a zip archive ({path.suffix}) and no .xlsx workbook; "
                    "unpack it, or save the table as CSV"
                )
            unpacked = sum(member.file_size for member in archive.infolist())
        limits.check(path, "unpacked bytes", unpacked, limits.MAX_TEXT_BYTES)
        with _needing_extra(path, ".xlsx"):
            import openpyxl
        book = openpyxl.load_workbook(content, read_only=True, data_only=True)
        rows = _sheet_rows(_chosen_sheet(path, book.worksheets, sheet), decimal or ".")
        cells = Cells(path, list(islice(rows, SAMPLE_ROWS)), header)
        while block := list(islice(rows, SAMPLE_ROWS)):
            cells.add_rows(block)
    return cells.packed(decimal or ".")


def _chosen_sheet(path: Path, sheets: list[Any], name: str | None) -> Any:
    filled = [sheet for sheet in sheets if any(_sheet_rows(sheet, "."))] or sheets[:1]
    found = [sheet for sheet in sheets if sheet.title.casefold() == name.casefold()] if name else filled
    if len(found) != 1:
        problem = f"there is no sheet {name!r}" if name else "several sheets hold data"
        titles = ", ".join(sheet.title for sheet in filled)[:300]
        raise BadInput(f"{path}: {problem}; keep one of {titles}, or for data.path name it in data.sheet")
    return found[0]


def _sheet_rows(sheet: Any, decimal: str) -> Iterator[Row]:
    def text(value: object) -> str:
        if isinstance(value, float):
            return repr(value).replace(".", decimal)
        return "" if value is None else str(value).replace(BETWEEN, "")

    sheet.reset_dimensions()  # some programs state a wrong size
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        row = list(map(text, values))
        if any(map(str.strip, row)):
            yield line, row


def read_parquet(path: Path) -> Arrays:
    with _needing_extra(path, "Parquet"):
        from pyarrow import BufferReader, parquet, types
    with library_errors(path, "Parquet"):
        file = parquet.ParquetFile(BufferReader(limits.text_bytes(path)))
        _check_size(path, file.metadata.num_rows, file.metadata.num_columns)
        table = file.read(use_threads=False)
        columns = []
        for field, column in zip(table.schema, table.columns, strict=True):
            if types.is_nested(field.type):
                raise BadInput(
                    f"{path}: column {field.name} holds lists or records; give each value a column"
                )
            is_number = types.is_integer(field.type) or types.is_floating(field.type)
            columns.append(column.to_numpy() if is_number else np.array(column.to_pylist(), object))
    names = table.column_names
    names = [
        f"unnamed {n + 1}" if name.startswith("__index_level_") else name for n, name in enumerate(names)
    ]
    return _from_columns(path, names, columns)


def read_npy_table(path: Path) -> Arrays:
    array = read_npy(path)
    if array.dtype.names:
        return _from_columns(path, list(array.dtype.names), [array[name] for name in array.dtype.names])
    if array.ndim != 2:
        raise BadInput(
            f"{path}: an array of shape {array.shape} is no table; "
            "if it holds the features alone, name the labels' file in data.label_path"
        )
    return _from_matrix(path, array)


def read_mat_table(path: Path) -> Arrays:
    """A single matrix, or a vector for each column."""
    variables = read_mat(path)
    arrays = list(variables.values())
    if len(arrays) == 1 and arrays[0].ndim == 2:
        return _from_matrix(path, arrays[0])
    return _from_columns(path, list(variables), arrays)


def _from_matrix(path: Path, matrix: Array) -> Arrays:
    _check_size(path, *matrix.shape)
    return _from_columns(path, numbered_names(matrix.shape[1]), list(matrix.T))


def _check_size(path: Path, rows: int, columns: int) -> None:
    limits.check(path, "columns", columns, limits.MAX_COLUMNS)
    limits.check(path, "cells", rows * columns, limits.MAX_CELLS)


def _from_columns(path: Path, names: list[str], columns: list[Array]) -> Arrays:
    def cells(column: Array) -> str | Array:
        kind = column.dtype.kind
        if kind in "bf" or (kind in "iu" and np.abs(column).max() <= _LARGEST_EXACT_INTEGER):
            return column
        return joined(np.strings.decode(column, errors="replace") if kind == "S" else column)

    if len({column.shape for column in columns}) != 1 or columns[0].ndim != 1 or not columns[0].size:
        shapes = ", ".join(f"{name} {column.shape}" for name, column in zip(names, columns, strict=True))
        raise BadInput(
            f"{path}: a table needs columns of one length that are not empty; it has {shapes[:300]}"
        )
    _check_size(path, len(columns[0]), len(columns))
    return packed(names, list(map(cells, columns)), np.arange(1, len(columns[0]) + 1), ".")
