"""Features and labels as separate arrays: in an `.npz` or `.mat` file, or in two `.npy` files."""

from pathlib import Path

from airloom_core.arrays import Array
from airloom_core.datasets.raw import Raw, checked
from airloom_core.errors import BadInput
from airloom_core.files.array_files import named_arrays, read_npy
from airloom_core.scenario.data import Data

_FEATURES = ("x", "features", "data", "images", "inputs", "arr_0")
_LABELS = ("y", "labels", "label", "target", "targets", "arr_1")
_TRAINING = ("{}", "{}_train", "train_{}", "{}train", "train{}")
_TEST = ("{}_test", "test_{}", "{}test", "test{}")


def _find(names: list[str], stems: tuple[str, ...], forms: tuple[str, ...]) -> str | None:
    spellings = {name.lower(): name for name in names}
    wanted = (form.format(stem.lower()) for stem in stems for form in forms)
    return next((spellings[name] for name in wanted if name in spellings), None)


def read_pair(features: Path, labels: Path) -> Raw:
    return checked(f"{features} and {labels.name}", read_npy(features), read_npy(labels))


def read_named(path: Path, data: Data) -> tuple[Raw, Raw | None]:
    """Arrays `x` and `y`, or `x_train`, `y_train`, `x_test` and `y_test`, or names like these."""
    if isinstance(data.label, list):
        raise BadInput(f"data.label: for {path.name}, name one array; it may have several columns")
    features = (data.features_array,) if data.features_array else _FEATURES
    labels = (data.label,) if data.label else _LABELS
    with named_arrays(path) as readers:

        def array(stems: tuple[str, ...], forms: tuple[str, ...], key: str) -> Array:
            if name := _find(list(readers), stems, forms):
                return readers[name]()
            wanted = forms[0].format(stems[0])
            held = ", ".join(readers)[:300]
            raise BadInput(f"{path}: no array {wanted} among {held}; rename one, or set data.{key}")

        def part(forms: tuple[str, ...], owner: str | None) -> Raw:
            owners = array((owner,), forms, "device_column") if owner else None
            y = array(labels, forms, "label")
            return checked(path, array(features, forms, "features_array"), y, owners)

        tested = _find(list(readers), features, _TEST)
        return part(_TRAINING, data.device_column), part(_TEST, None) if tested else None


def is_table(mat: Path, data: Data) -> bool:
    """Whether a `.mat` file is one matrix with the labels in a column, or a vector for each column."""
    with named_arrays(mat) as readers:
        if data.features_array or _find(list(readers), _FEATURES, _TEST):
            return False
        return len(readers) == 1 or (bool(data.label) and all(read().ndim == 1 for read in readers.values()))


def read_features(path: Path, name: str | None) -> Array:
    """The features alone, for a trained model."""
    with named_arrays(path) as readers:
        found = _find(list(readers), (name,) if name else _FEATURES, ("{}",))
        if not found and len(readers) != 1:
            raise BadInput(f"{path}: no array {name or 'x'} among {', '.join(readers)[:300]}; rename one")
        return readers[found or next(iter(readers))]()
