"""A folder of images in, and pictures of features out."""

import io
import re
import sys
import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from latentia.core.memory import require_memory
from latentia.core.messages import InputError, warn
from latentia.data.images import Images

FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
_SUBFILE_TYPE, _BITS = 254, 258  # TIFF's tags
MIN_SIDE = 128  # smaller pictures are enlarged, by whole pixels


def _error(path: Path, cause: str, code: str) -> InputError:
    return InputError(f"{path}{cause}", code=code, file=str(path))


def _image_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return [folder]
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


def _wide_colours(image: Any, data: bytes) -> NDArray[np.uint16] | None:
    """Of 16-bit colour, Pillow keeps the high bytes; told the opposite byte order, the low ones."""
    tiles = [
        (*tile[:3], tile[3] if isinstance(tile[3], tuple) else (tile[3],)) for tile in image.tile
    ]
    if not tiles or not re.fullmatch("RGB[AX]?;16[BLN]", mode := str(tiles[0][3][0])):
        return None
    is_little = mode[-1] == "L" or (mode[-1] == "N" and sys.byteorder == "little")
    low: Any = Image.open(io.BytesIO(data), formats=FORMATS)
    low.seek(image.tell())
    make = getattr(type(low.tile[0]), "_make", tuple)
    low.tile = [make((*tile[:3], (mode[:-1] + "LB"[is_little], *tile[3][1:]))) for tile in tiles]
    halves = [np.asarray(ImageOps.exif_transpose(half), dtype=np.uint16) for half in (image, low)]
    pixels = 256 * halves[0] + halves[1]
    opacity = pixels[..., 3:] / 65535 if image.mode == "RGBA" else 1
    return np.round(opacity * pixels[..., :3] + (1 - opacity) * 65535).astype(np.uint16)


def _decoded(image: Image.Image, data: bytes) -> NDArray[Any]:
    """Upright; on white, if transparent; and in colour only if it has any."""
    if (pixels := _wide_colours(image, data)) is None:
        image = ImageOps.exif_transpose(image)
        if image.mode.startswith(("I", "F")):
            return np.asarray(image, np.uint16 if image.mode.startswith("I;16") else np.float32)
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        pixels = np.asarray(image.convert("RGB"))
    return pixels[..., 0] if (pixels[..., 1:] == pixels[..., :1]).all() else pixels


def _pages(path: Path) -> list[NDArray[Any]]:
    """Every page or frame, but for previews. Opened by path, a rotated TIFF would be scrambled."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            image: Any = Image.open(io.BytesIO(data := path.read_bytes()), formats=FORMATS)
            n_pages = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
            require_memory(12.0 * n_pages * image.width * image.height, f"reading {path}")
            pages = []
            for page in range(n_pages):
                image.seek(page)
                tags = getattr(image, "tag_v2", {})
                if page and tags.get(_SUBFILE_TYPE, 0) & 1:
                    continue
                is_wide = 16 in tags.get(_BITS, ()) or re.search(r";16|, 65535\)", str(image.tile))
                pages.append(_decoded(image, data))
                if is_wide and pages[-1].dtype == np.uint8:
                    cause = f"{path}: only 8 of its 16 bits are read. Save it as RGB in a PNG."
                    warn(cause, code="bits_lost", file=str(path))
            return pages
    except InputError:
        raise
    except UnidentifiedImageError:
        cause = "it is empty, damaged or of another format"
    except Exception as error:  # each of Pillow's decoders has errors of its own
        cause = (getattr(error, "strerror", None) or str(error)).rstrip(".")
    raise _error(path, f" cannot be read as an image: {cause}.", "damaged")


def read_images(source: str | PathLike[str]) -> Images:
    """A folder's images by name, with 2.png before 10.png, or one file's. Each page is an image."""
    files, images, names = _image_files(Path(source)), [], []
    for path in files:
        images += (pages := _pages(path))
        names += (
            [f"{path.name}, page {k + 1}" for k in range(len(pages))] if pages[1:] else [path.name]
        )
        (height, width), first = images[0].shape[:2], images[0]
        if path is files[0]:
            require_memory(12.0 * len(files) * height * width, f"{len(files):,} images like {path}")
        for image in pages:
            if image.shape[:2] != (height, width):
                size = f"{image.shape[1]} x {image.shape[0]} pixels"
                sizes = f"{size}, but {names[0]} is {width} x {height}"
                raise _error(path, f" is {sizes}. All images must have one size.", "unlike_images")
            if image.dtype != first.dtype:
                bits = f"{8 * image.itemsize} bits a value, but {names[0]} has {8 * first.itemsize}"
                raise _error(path, f" has {bits}. All images must have one depth.", "unlike_images")
    if any(image.ndim == 3 for image in images):
        images = [np.broadcast_to(np.atleast_3d(image), (height, width, 3)) for image in images]
    return Images(np.stack(images), names)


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
