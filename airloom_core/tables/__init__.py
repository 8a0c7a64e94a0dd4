"""Tables, as people, spreadsheets and simulators save them."""

from airloom_core.tables.layout import HeaderInDoubt
from airloom_core.tables.reading import read_table
from airloom_core.tables.table import Table

__all__ = ["HeaderInDoubt", "Table", "read_table"]
