"""How the training file was read, so that test files and a trained model's new files are read alike."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from airloom_core.arrays import Array
from airloom_core.datasets import array_data, idx, images
from airloom_core.errors import BadInput
from airloom_core.files.array_files import read_npy
from airloom_core.tables import HeaderInDoubt, Table, read_table, signatures


@dataclass(frozen=True)
class FileForm:
    header: bool = True
    sheet: str | None = None
    usual_decimal: str | None = None
    """The mark that the training file showed."""
    unnamed_columns: int = 0
    """How many columns a table without names had."""
    label_columns: tuple[str, ...] = ()
    features_array: str | None = None
    image_shape: tuple[int, ...] = ()

    def table(self, path: Path, decimal: str | None) -> Table:
        """Columns without names are known by their place, so all must be there, or all but the labels."""
        table = read_table(path, decimal, self.header, self.sheet, self.usual_decimal)
        if self.unnamed_columns in (0, len(table.names)):
            return table
        unlabelled = [str(n + 1) for n in range(self.unnamed_columns) if str(n + 1) not in self.label_columns]
        if len(table.names) != len(unlabelled):
            raise BadInput(
                f"{path}: {len(table.names)} columns without names, but the training file had "
                f"{self.unnamed_columns}; give the same columns in the same order"
            )
        return table.renamed(unlabelled)

    def array(self, path: Path, decimal: str | None) -> Array:
        """The features in a file, for a model that was trained on arrays or images."""
        if path.is_dir() or images.is_image(path):
            files = images.files_in(path) if path.is_dir() else [path]
            if not files:
                raise BadInput(f"{path}: the folder has no images; name a file")
            return images.read_images(files, self.image_shape or None)
        if "-ubyte" in path.name:
            return idx.read_idx(path)
        kind = signatures.format_of(path)
        if kind == signatures.NPY:
            return read_npy(path)
        if kind == signatures.MAT or path.suffix.lower() == ".npz":
            return array_data.read_features(path, self.features_array)
        try:
            table = read_table(path, decimal)
        except HeaderInDoubt:
            table = read_table(path, decimal, header=False)
        return np.column_stack([table.numbers(name) for name in table.names])
