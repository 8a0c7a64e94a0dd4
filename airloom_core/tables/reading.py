"""From a file to its table, parsed once on a machine."""

from pathlib import Path

from airloom_core.errors import BadInput
from airloom_core.files.cache import Arrays, cached
from airloom_core.tables import binary, signatures
from airloom_core.tables.delimited import read_text
from airloom_core.tables.table import Table


def read_table(
    path: Path | str,
    decimal: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    usual_decimal: str | None = None,
) -> Table:
    """Read delimited text, `.xlsx`, Parquet, `.npy` or `.mat`, gzipped or not.

    With `header=None`, a first row that looks like data raises `HeaderInDoubt`. With `header=False`, the
    columns are called 1, 2 and so on. `usual_decimal` is the mark for a file that leaves its own in doubt.
    """
    file = Path(path)

    def parse() -> Arrays:
        match signatures.format_of(file):
            case signatures.TEXT:
                return read_text(file, decimal, header, usual_decimal)
            case signatures.ZIP:
                return binary.read_workbook(file, decimal, header, sheet)
            case signatures.PARQUET:
                return binary.read_parquet(file)
            case signatures.NPY:
                return binary.read_npy_table(file)
            case signatures.MAT:
                return binary.read_mat_table(file)
            case other:
                raise BadInput(
                    f"{file}: its format is {other}, which Airloom does not read as a table; "
                    "save it as CSV, .xlsx or Parquet"
                )

    return Table(str(file), cached(f"table {decimal, header, sheet, usual_decimal}", [file], parse))
