"""The `[data]` table."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from airloom_core.scenario.declarations import (
    ALWAYS,
    Derived,
    Synonyms,
    belongs_to,
    is_set,
    is_unset,
    one_of,
)
from airloom_core.scenario.section import MOST, Count, Pluggable, UserPath

_OWN = is_set("data.path")
_OWN_OR_SOURCE = _OWN | is_set("data.source")


class Data(Pluggable):
    """The data set, and how it is divided among the devices."""

    name: Annotated[
        Literal["digits", "synthetic", "mnist", "fashion-mnist", "femnist", "cifar10"] | None,
        ALWAYS,
        Derived(
            lambda scenario: (
                None if scenario.data.path or scenario.data.source or scenario.flower.client else "digits"
            )
        ),
        Synonyms("dataset"),
    ] = None
    """A named data set. It is `digits` if none of `name`, `path` and `source` is set."""
    path: Annotated[UserPath | None, ALWAYS, Synonyms("file")] = None
    """Your own data: a table (text, `.xlsx` or Parquet), arrays (`.npz`, `.npy` or `.mat`), an IDX or LEAF
    JSON file, or a folder of IDX files, LEAF files or images."""
    source: Annotated[str | None, ALWAYS] = None
    """`module:name`, a function that returns your PyTorch or Hugging Face data sets as `(train, test)`. `train`
    may be a list with a data set for each device."""
    label: Annotated[
        str | list[str] | None, _OWN_OR_SOURCE, Synonyms("target", "label_column", "target_column")
    ] = None
    """The label column of `path` or `source` (a list, for several numbers to predict), or the label array of
    an `.npz` or `.mat` file. Columns without names are called `1`, `2` and so on."""
    label_path: Annotated[UserPath | None, _OWN] = None
    """An `.npy` file with the labels, when `path` is an `.npy` file of features alone."""
    features_array: Annotated[str | None, _OWN] = None
    """The array of features in an `.npz` or `.mat` file. Unset, it has a usual name such as `x`."""
    header: Annotated[bool | None, _OWN] = None
    """Whether a table has a row of column names. It must be set where the first row looks like data."""
    sheet: Annotated[str | None, _OWN, Synonyms("sheet_name")] = None
    """The sheet of an `.xlsx` file. It must be set where several sheets hold data."""
    task: Annotated[Literal["classification", "regression"] | None, _OWN_OR_SOURCE] = None
    """Whether the labels are classes or numbers to predict. Unset, they are classes if they are text, or whole
    numbers with few distinct values."""
    test_path: Annotated[UserPath | None, _OWN] = None
    """Test data, in the format of `path`."""
    test_label_path: Annotated[UserPath | None, is_set("data.test_path")] = None
    """An `.npy` file with the labels, when `test_path` is an `.npy` file of features alone."""
    unseen_labels: Annotated[Literal["refuse", "keep"], _OWN] = "refuse"
    """What happens when separate test data has a class that the training data lacks. With `keep`, its rows
    stay in the test set, where the model cannot be expected to get them right."""
    test_share: Annotated[float, _OWN, is_unset("data.test_path"), Synonyms("test_size", "test_fraction")] = (
        Field(default=0.2, gt=0, lt=1)
    )
    """The share of `path` held out for testing when there is no other test data."""
    validation: Annotated[int | None, ALWAYS, Derived()] = Field(default=None, ge=0, le=MOST)
    """The number of validation rows, which are taken from the end of the training set. Unset, there are none, unless
    `evaluation.split` is `validation` or a twin has a validation target. Then it is the last sixth."""
    device_column: Annotated[str | None, _OWN] = None
    """The column or array that names the owner of each row, for the `natural` partition. It is not a feature."""
    ignore: Annotated[list[str], _OWN_OR_SOURCE] = Field(default_factory=list)
    """Columns that are not features."""
    decimal: Annotated[Literal[".", ","] | None, _OWN] = None
    """The decimal mark. It must be set if a table does not make it clear."""
    scaling: Annotated[Literal["auto", "standard", "none"], _OWN, Derived()] = "auto"
    """How your own data is scaled. `standard` gives each feature mean 0 and variance 1 on the training rows. `auto`
    does so too, but divides image bytes by 255 and keeps arrays whose values are all from 0 to 1. `auto` becomes
    `none` for a PyTorch module that uses the values as indices of an embedding."""
    partition: Annotated[
        Literal["iid", "shards", "dirichlet", "classes", "natural"] | None,
        ALWAYS,
        Derived(lambda scenario: scenario.data.dealing),
    ] = None
    """How the training samples are divided among the devices. Unset, it is `iid`, but it is `natural` with a
    `device_column` or with a `source` that has a data set for each device."""
    sizes: Annotated[Literal["equal", "random"] | list[Count], ALWAYS] = "equal"
    """The number of samples on each device. `random` gives each 100, and shares the rest in proportions from
    Dirichlet(1). A list of counts may leave data unused. Under the `natural` partition, the owners' data decides the
    sizes."""
    alpha: Annotated[
        float, belongs_to("data.partition", "dirichlet"), Synonyms("dirichlet_alpha", "concentration")
    ] = Field(default=0.5, ge=1e-6, le=1e9)
    """The concentration of the `dirichlet` partition. A smaller value makes the devices' classes differ more."""
    shards_per_device: Annotated[
        int, belongs_to("data.partition", "shards"), Synonyms("shards_per_client")
    ] = Field(default=2, ge=1, le=1000)
    """Under `shards`, the rows are sorted by label and cut into pieces. Each device gets this many pieces."""
    classes_per_device: Annotated[
        Count, belongs_to("data.partition", "classes"), Synonyms("classes_per_client")
    ] = 3
    """Under `classes`, device k holds this many consecutive classes, starting at class k."""
    spare_owners: Annotated[
        Literal["shared", "unused"] | None,
        one_of("data.partition", "natural"),
        Derived(lambda scenario: "unused" if scenario.data.name == "femnist" else "shared"),
    ] = None
    """What the `natural` partition does if there are more owners than devices. With `shared`, each device takes
    several owners. With `unused`, each takes one and the other owners are left out. Unset, it is `unused` for
    `femnist` and `shared` for your own data."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        given = [f"data.{key}" for key in ("name", "path", "source") if getattr(self, key)]
        if len(given) > 1:
            raise ValueError(f"{given[0]} and {given[1]} are both set; keep one")
        about_files = ("label_path", "test_label_path", "features_array", "sheet")
        for key in ("label", "task", "test_path", "device_column", "ignore", *about_files):
            if getattr(self, key) and not (self.path or (self.source and key in ("label", "task", "ignore"))):
                raise ValueError(f"data.{key} describes your own data; set data.path, or remove it")
        return self

    def own_names(self) -> dict[str, str]:
        """A column's name may have a colon too."""
        return {name: value for name, value in super().own_names().items() if name == "source"}

    @property
    def dealing(self) -> str:
        """The partition in force."""
        return self.partition or ("natural" if self.device_column else "iid")
