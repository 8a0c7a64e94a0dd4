"""A folder of image files, with a folder in it for each class."""

import warnings
from pathlib import Path

import numpy as np

from airloom_core.arrays import Array
from airloom_core.errors import BadInput
from airloom_core.files import limits
from airloom_core.files.array_files import library_errors
from airloom_core.files.cache import Arrays, cached

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".bmp": "BMP", ".gif": "GIF", ".webp": "WEBP"}
_FORMATS |= {".tif": "TIFF", ".tiff": "TIFF", ".pgm": "PPM", ".ppm": "PPM"}
_TRAINING = ("train", "training")
_TEST = ("test", "testing", "val", "valid", "validation")
_GREY_MODES = ("1", "L", "LA")


def is_image(path: Path) -> bool:
    return path.suffix.lower() in _FORMATS


def files_in(folder: Path) -> list[Path]:
    """The images at any depth, in order of name. Hidden files, and those that macOS adds, are left out."""
    found = []
    for path in sorted(folder.iterdir()):
        if not path.name.startswith((".", "__MACOSX")):
            found += files_in(path) if path.is_dir() else [path] * is_image(path)
    return found


def find(folder: Path) -> tuple[Path, Path | None]:
    """The folder of the training classes, and that of the test classes if there is one."""
    below = {path.name.lower(): path for path in sorted(folder.iterdir()) if path.is_dir()}
    train = next((below[name] for name in _TRAINING if name in below), None)
    if not train or not any(file.parent != train for file in files_in(train)):
        return folder, None  # "train" may be a class, beside "car" and "bus"
    return train, next((below[name] for name in _TEST if name in below), None)


def read_classes(folder: Path, shape: tuple[int, ...] | None = None) -> Arrays:
    """The arrays `x` and `y`. A label is the name of its image's folder in `folder`."""
    files = files_in(folder)
    if not files or any(file.parent == folder for file in files):
        raise BadInput(f"{folder}: every image must lie in a folder that is named after its class")
    labels = np.array([file.relative_to(folder).parts[0] for file in files])
    pixels = cached(f"images {shape}", [folder, *files], lambda: {"x": read_images(files, shape)})
    return {"x": pixels["x"], "y": labels}


def read_images(files: list[Path], shape: tuple[int, ...] | None = None) -> Array:
    """Bytes, (images, height, width) if all are grey and else (images, height, width, 3), or as in `shape`."""
    try:
        from PIL import Image, ImageOps  # type: ignore[import-not-found, unused-ignore]
    except ImportError:
        raise BadInput(
            f"{files[0]}: reading images needs an extra; run pip install 'airloom[images]'"
        ) from None

    def pixels(path: Path) -> Array:
        with (
            library_errors(path, "image"),
            warnings.catch_warnings(action="ignore"),
            Image.open(path, formats=sorted(set(_FORMATS.values()))) as image,
        ):
            if image.mode.startswith(("I", "F")):
                raise BadInput(f"{path}: its pixels have over 8 bits; save the images as an .npz array")
            size = 3 * image.width * image.height * len(files)
            limits.check(path, "bytes of such images", size, limits.MAX_ARRAY_BYTES, "make them smaller")
            is_grey = len(shape) == 2 if shape else image.mode in _GREY_MODES
            return np.asarray((ImageOps.exif_transpose(image) or image).convert("L" if is_grey else "RGB"))

    first = pixels(files[0])
    height, width = (shape or first.shape)[:2]
    images = np.empty((len(files), height, width, *first.shape[2:]), np.uint8)
    for place, path in enumerate(files):
        image = pixels(path) if place else first
        if image.shape[:2] != (height, width):
            raise BadInput(
                f"{path}: it is {image.shape[1]}×{image.shape[0]} pixels, and the others are "
                f"{width}×{height}; give all images one size"
            )
        if image.ndim == images.ndim:  # the first image in colour, after grey ones
            images = np.repeat(images[..., None], 3, axis=-1)
        images[place] = image if image.shape == images.shape[1:] else image[..., None]
    return images
