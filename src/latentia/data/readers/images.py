"""A folder of images in, and pictures of features out."""

import io
import re
import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from latentia.core.memory import require_memory
from latentia.core.messages import InputError
from latentia.data.images import Images

FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
MIN_SIDE = 128  # smaller pictures are enlarged, by whole pixels


def _error(path: Path, cause: str, code: str) -> InputError:
    return InputError(f"{path}{cause}", code=code, file=str(path))


def _image_files(folder: Path) -> list[Path]:
    suffixes = {suffix for suffix, name in Image.registered_extensions().items() if name in FORMATS}
    try:
        files = [p for p in folder.iterdir() if p.suffix.lower() in suffixes and not p.is_dir()]
    except OSError as error:
        raise _error(folder, f": {error.strerror}.", "cannot_open") from None
    if not (files := [path for path in files if not path.name.startswith(".")]):
        raise _error(
            folder, f" is a folder with no images ({', '.join(FORMATS)}) in it.", "no_rows"
        )
    return sorted(files, key=lambda p: (re.sub(r"\d+", lambda n: n[0].zfill(20), p.name), p.name))


def _decoded(image: Image.Image) -> NDArray[Any]:
    """Upright; on white, if transparent; and in colour only if it has any."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        return np.asarray(image, dtype=np.uint16 if image.mode.startswith("I;16") else np.float32)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    pixels = np.asarray(image.convert("RGB"))
    return pixels[..., 0] if (pixels[..., 1:] == pixels[..., :1]).all() else pixels


def _read_image(path: Path) -> NDArray[Any]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(path, formats=FORMATS) as image:
                return _decoded(image)
    except UnidentifiedImageError:
        cause = "it is empty, damaged or of another format"
    except Exception as error:  # each of Pillow's decoders has errors of its own
        cause = (getattr(error, "strerror", None) or str(error)).rstrip(".")
    raise _error(path, f" cannot be read as an image: {cause}.", "damaged")


def read_images(folder: str | PathLike[str]) -> Images:
    """The images of a folder, by name, with 2.png before 10.png. Other files are passed over."""
    first, *others = files = _image_files(Path(folder))
    images = [_read_image(first)]
    height, width = images[0].shape[:2]
    require_memory(12.0 * len(files) * height * width, f"{len(files):,} images like {first}")
    for path in others:
        images.append(image := _read_image(path))
        if image.shape[:2] != (height, width):
            size = f"{image.shape[1]} x {image.shape[0]} pixels"
            sizes = f"{size}, but {first.name} is {width} x {height}"
            raise _error(path, f" is {sizes}. All images must have one size.", "unlike_images")
        if image.dtype != images[0].dtype:
            bits = (
                f"{8 * image.itemsize} bits a value, but {first.name} has {8 * images[0].itemsize}"
            )
            raise _error(path, f" has {bits}. All images must have one depth.", "unlike_images")
    if any(image.ndim == 3 for image in images):
        images = [np.broadcast_to(np.atleast_3d(image), (height, width, 3)) for image in images]
    return Images(np.stack(images), [path.name for path in files])


def as_picture(pixels: NDArray[Any], black: float, white: float) -> NDArray[np.uint8]:
    """One image as 8-bit grey or RGB. Of other numbers of channels, the mean is shown."""
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if pixels.shape[2] in (3, 4) else pixels.mean(axis=2)
    brightness = (pixels - black) / (white - black) if white > black else 0 * pixels + 0.5
    return np.round(255 * brightness.clip(0, 1)).astype(np.uint8)


def png_bytes(picture: NDArray[np.uint8]) -> bytes:
    zoom, file = max(1, MIN_SIDE // max(picture.shape[:2])), io.BytesIO()
    Image.fromarray(picture.repeat(zoom, axis=0).repeat(zoom, axis=1)).save(file, "PNG")
    return file.getvalue()
