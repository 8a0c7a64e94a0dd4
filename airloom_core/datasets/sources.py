"""From the files that `[data]` names to their rows."""

from pathlib import Path

from airloom_core.datasets import array_data, idx, images, leaf, tabular
from airloom_core.datasets.raw import Raw, checked
from airloom_core.errors import BadInput
from airloom_core.files.cache import cached
from airloom_core.scenario.data import Data
from airloom_core.tables import Table, signatures


def read_rows(path: Path, data: Data) -> tuple[Raw, Raw | None]:
    """The training rows, and the test rows if they are given apart."""
    if data.test_label_path and not data.test_path:
        raise BadInput("data.test_label_path: there is no data.test_path; set it, or remove the key")
    if data.label_path and data.test_path and not data.test_label_path:
        raise BadInput("data.test_label_path: name the file with the labels of data.test_path")
    main, test = _read(path, data)
    if data.test_path:
        about_test = data.model_copy(update={"device_column": None, "label_path": data.test_label_path})
        first, second = _read(data.test_path, about_test, main)
        test = second or first
    return main, test


def _read(path: Path, data: Data, training: Raw | None = None) -> tuple[Raw, Raw | None]:
    """The rows of a file or folder, and the test rows that come with them."""
    name = path.name.lower()
    is_mat = path.is_file() and signatures.format_of(path) == signatures.MAT
    has_arrays = name.endswith(".npz") or (is_mat and not array_data.is_table(path, data))
    if not (has_arrays or data.label_path or path.is_dir() or leaf.is_json(path) or "-ubyte" in name):
        return tabular.read_rows(path, data, training), None
    if data.ignore:
        raise BadInput(f"data.ignore: {path} has no named columns; remove the key")
    if data.label_path:
        return array_data.read_pair(path, data.label_path), None
    if has_arrays:
        return array_data.read_named(path, data)
    if path.is_dir():
        return _read_folder(path, training)
    if leaf.is_json(path):
        return _leaf(path, [path]), None
    return checked(path, **idx.read_pair(path, idx.labels_beside(path))), None


def _read_folder(path: Path, training: Raw | None) -> tuple[Raw, Raw | None]:
    if idx.find(path, "train", "images"):
        test = checked(path, **idx.read_part(path, "test")) if idx.find(path, "test", "images") else None
        return checked(path, **idx.read_part(path, "train")), test
    train_files, test_files = leaf.find(path)
    if train_files:
        return _leaf(path, train_files), _leaf(path, test_files) if test_files else None
    if not images.files_in(path):
        raise BadInput(
            f"{path}: the folder has no IDX, LEAF or image files; for a table, name the file itself"
        )
    train_folder, test_folder = images.find(path)
    shape = training.x.shape[1:] if training and not isinstance(training.x, Table) else ()
    train = images.read_classes(train_folder, shape if len(shape) > 1 else None)
    if not test_folder:
        return checked(path, **train), None
    return checked(path, **train), checked(path, **images.read_classes(test_folder, train["x"].shape[1:]))


def _leaf(where: Path, files: list[Path]) -> Raw:
    everyone = (user for path in files for user in leaf.users(path))
    arrays = cached("leaf", files, lambda: leaf.gather(where, everyone))
    return Raw(arrays["x"], arrays["y"], arrays["owners"], has_class_numbers=True)
