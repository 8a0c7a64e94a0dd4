"""CSV and TSV files, as people and spreadsheets save them."""

from airloom_core.tables.reading import read_table
from airloom_core.tables.table import Table

__all__ = ["Table", "read_table"]
