"""A folder of images in, and pictures of features out."""

import io
import re
import sys
import warnings
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from latentia.core.memory import require_memory
from latentia.core.messages import InputError, warn
from latentia.data.images import Images

FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
_SUBFILE_TYPE, _BITS = 254, 258  # TIFF's tags
MIN_SIDE = 128  # smaller pictures are enlarged, by whole pixels
_OUTPUT_FILES = ("model.npz", "result.json")  # beside these, "features" holds what a run drew
BACKDROPS = {
    "white": 1.0,
    "black": 0.0,
    "grey": 0.5,
}  # for transparent images, the first that suits
MIN_CONTRAST = 0.1  # a pixel is lost on a backdrop that is nearer than this share of the range


class _Page(NamedTuple):
    on_white: NDArray[Any]  # (height, width), or (height, width, 3)
    opacity: NDArray[np.float32] | None = None  # (height, width), from 0 to 1; None if opaque

    def on(self, brightness: float) -> NDArray[Any]:
        """The pixels on a backdrop that runs from black, at 0, to white, at 1."""
        if self.opacity is None or brightness == 1:
            return self.on_white
        darker = (1 - self.opacity) * (1 - brightness) * np.iinfo(self.on_white.dtype).max
        pixels = np.atleast_3d(self.on_white) - darker[..., None]
        return pixels.clip(min=0).round().astype(self.on_white.dtype).reshape(self.on_white.shape)

    def is_lost_on(self, brightness: float) -> bool:
        """Whether most of what is drawn looks like this backdrop."""
        if self.opacity is None:
            return False
        shown = np.atleast_3d(self.on(brightness)) / np.iinfo(self.on_white.dtype).max
        is_lost = np.abs(shown - brightness).max(axis=2) < MIN_CONTRAST * self.opacity
        return bool(self.opacity[is_lost].sum() > self.opacity.sum() / 2)


def _page(on_white: NDArray[Any], opacity: NDArray[np.floating] | None) -> _Page:
    """In colour only if it has any, and with an opacity only if some of it is transparent."""
    is_grey = (on_white[..., 1:] == on_white[..., :1]).all()
    opacity = None if opacity is None or opacity.min() == 1 else opacity.astype(np.float32)
    return _Page(on_white[..., 0] if is_grey else on_white, opacity)


def _error(path: Path, cause: str, code: str) -> InputError:
    return InputError(f"{path}{cause}", code=code, file=str(path))


def _image_files(folder: Path) -> list[Path]:
    """The images in a folder and its subfolders, but for hidden ones and our own output."""
    suffixes = {suffix for suffix, name in Image.registered_extensions().items() if name in FORMATS}
    try:
        entries = [path for path in folder.iterdir() if not path.name.startswith(".")]
    except OSError as error:
        raise _error(folder, f": {error.strerror}.", "cannot_open") from None
    entries.sort(key=lambda p: (re.sub(r"\d+", lambda n: n[0].zfill(20), p.name), p.name))
    is_output = any((folder / name).exists() for name in _OUTPUT_FILES)
    files = []
    for path in entries:
        if not path.is_dir():
            files += [path] * (path.suffix.lower() in suffixes)
        elif not (is_output and path.name == "features") and not _leads_back(path):
            files += _image_files(path)
    return files


def _leads_back(subfolder: Path) -> bool:
    return any(subfolder.samefile(parent) for parent in subfolder.parents)


def _wide_colours(image: Any, data: bytes) -> _Page | None:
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
    opacity = pixels[..., 3:] / 65535 if image.mode == "RGBA" else np.ones((1, 1, 1))
    on_white = np.round(opacity * pixels[..., :3] + (1 - opacity) * 65535).astype(np.uint16)
    return _page(on_white, opacity[..., 0])


def _decoded(image: Image.Image, data: bytes) -> _Page:
    """The image, turned upright."""
    if (page := _wide_colours(image, data)) is not None:
        return page
    image, opacity = ImageOps.exif_transpose(image), None
    if image.mode.startswith(("I", "F")):
        return _Page(np.asarray(image, np.uint16 if image.mode.startswith("I;16") else np.float32))
    if image.has_transparency_data:
        image = image.convert("RGBA")
        opacity = np.asarray(image.getchannel("A")) / 255
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return _page(np.asarray(image.convert("RGB")), opacity)


def _on_one_backdrop(pages: list[_Page], source: Path) -> list[NDArray[Any]]:
    """All images share the backdrop, since a difference would be taken for a feature."""
    lost = {
        name: sum(page.is_lost_on(level) for page in pages) for name, level in BACKDROPS.items()
    }
    name = min(lost, key=lost.__getitem__)
    if name != "white":
        cause = f"{source}: transparent parts were laid on {name}, since white would hide shapes."
        warn(cause, code="backdrop", file=str(source))
    return [page.on(BACKDROPS[name]) for page in pages]


def _pages(path: Path) -> list[_Page]:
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
                if is_wide and pages[-1].on_white.dtype == np.uint8:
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
    """A folder's images by name, with 2.png before 10.png, or one file's. Each page is an image.

    An image in a subfolder is named by its path from the folder, as in "day2/1.png".
    """
    root = Path(source)
    files, pages, names = _image_files(root) if root.is_dir() else [root], [], []
    if not files:
        raise _error(root, f" is a folder with no images ({', '.join(FORMATS)}) in it.", "no_rows")
    for path in files:
        pages += (added := _pages(path))
        name = path.name if path is root else path.relative_to(root).as_posix()
        names += [f"{name}, page {k + 1}" for k in range(len(added))] if added[1:] else [name]
        first = pages[0].on_white
        height, width = first.shape[:2]
        if path is files[0]:
            require_memory(12.0 * len(files) * height * width, f"{len(files):,} images like {path}")
        for image, _ in added:
            if image.shape[:2] != (height, width):
                size = f"{image.shape[1]} x {image.shape[0]} pixels"
                sizes = f"{size}, but {names[0]} is {width} x {height}"
                raise _error(path, f" is {sizes}. All images must have one size.", "unlike_images")
            if image.dtype != first.dtype:
                bits = f"{8 * image.itemsize} bits a value, but {names[0]} has {8 * first.itemsize}"
                raise _error(path, f" has {bits}. All images must have one depth.", "unlike_images")
    images = _on_one_backdrop(pages, root)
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
