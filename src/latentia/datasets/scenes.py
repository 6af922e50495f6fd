"""Pictures of a desk from a fixed camera, on which four objects come and go."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage

from latentia.core.memory import require_memory
from latentia.core.options import as_generator, bad_option, check_fraction, check_whole
from latentia.datasets.features import FeatureTruth, check_noise

Picture = NDArray[np.float64]  # (height, width, 3), from 0 to 255
Layer = tuple[NDArray[Any], Any]  # where the paint goes, and its colour
LUMA = np.array([0.299, 0.587, 0.114])


def _desk(rng: Generator, x: NDArray[Any], y: NDArray[Any]) -> Picture:
    grain = ndimage.gaussian_filter(rng.normal(size=x.shape), (len(x) / 200, len(x) / 8))
    light = 1.05 - 0.25 * ((x - 0.5) ** 2 + (y - 0.35) ** 2)
    return (light + 0.035 * grain / grain.std())[..., None] * [176.0, 140.0, 100.0]


def _banknote(u: NDArray[Any], v: NDArray[Any]) -> list[Layer]:
    u, v = 0.96 * u + 0.28 * v, 0.96 * v - 0.28 * u
    engraving = (1 + 0.08 * np.sin(70 * u + 9 * np.sin(14 * v)))[..., None]
    return [
        ((abs(u) < 1.0) & (abs(v) < 0.46), [214, 222, 200]),
        ((abs(u) < 0.92) & (abs(v) < 0.38), engraving * [132, 168, 132]),
        (np.hypot(u / 0.25, v / 0.32) < 1, engraving * [66, 100, 78]),
        (np.hypot(abs(u) - 0.66, v) < 0.13, [222, 228, 208]),
    ]


def _mug(u: NDArray[Any], v: NDArray[Any]) -> list[Layer]:
    radius, glaze = np.hypot(u + 0.1, v), (1 - 0.1 * (u + v))[..., None] * [214, 220, 226]
    return [
        ((abs(u - 0.65) < 0.3) & (abs(v) < 0.12), glaze),
        (radius < 0.66, glaze),
        (radius < 0.55, (1 + 0.5 * (u + v))[..., None] * [72, 46, 32]),
    ]


def _apple(u: NDArray[Any], v: NDArray[Any]) -> list[Layer]:
    radius = np.hypot(u, v) * (1 + 0.03 * np.cos(5 * np.arctan2(v, u)))
    shine = np.exp(-((u + 0.22) ** 2 + (v + 0.25) ** 2) / 0.03)[..., None]
    return [
        (radius < 0.62, (1 - 0.9 * radius**2)[..., None] * [200, 44, 40] + shine * [40, 120, 120]),
        (np.hypot((u - 0.22) / 0.22, (v + 0.4 * u) / 0.09) < 1, [74, 130, 52]),
        (radius < 0.05, [60, 38, 24]),
    ]


def _phone(u: NDArray[Any], v: NDArray[Any]) -> list[Layer]:
    u, v = 0.94 * u - 0.34 * v, 0.94 * v + 0.34 * u
    screen = (abs(u) < 0.32) & (abs(v) < 0.64)
    icons = screen & (np.cos(30 * u) > 0) & (np.cos(30 * v) > 0) & (v < 0.3)
    return [
        ((u / 0.4) ** 8 + (v / 0.78) ** 8 < 1, [28, 30, 36]),
        (screen, (1 + 0.5 * v)[..., None] * [44, 84, 150]),
        (icons, [206, 216, 232]),
    ]


def _with_object(desk: Picture, layers: list[Layer]) -> Picture:
    """The object's soft shadow, then its layers with their edges slightly out of focus."""
    pixel = len(desk) / 240
    outline = np.logical_or.reduce([where for where, _ in layers]).astype(np.float64)
    shadow = ndimage.gaussian_filter(np.roll(outline, round(4 * pixel), axis=(0, 1)), 3 * pixel)
    picture = desk * (1 - 0.4 * shadow[..., None])
    for where, colour in layers:
        cover = ndimage.gaussian_filter(where.astype(np.float64), 0.7 * pixel)[..., None]
        picture += cover * (colour - picture)
    return picture


def _moved(rng: Generator, picture: Picture, shift: float) -> Picture:
    if not shift:
        return picture
    return ndimage.shift(picture, [*rng.normal(0, shift, 2), 0][: picture.ndim], order=1)


def make_scenes(
    n_images: int = 100,
    *,
    width: int = 320,
    height: int = 240,
    colour: bool = True,
    noise: float = 4.0,
    prevalence: float = 0.35,
    shift: float = 0.0,
    light: float = 0.0,
    random_state: int | Generator | None = None,
) -> tuple[NDArray[np.uint8], FeatureTruth]:
    """Make pictures of a desk that holds some of a banknote, a mug, an apple and a phone.

    Parameters
    ----------
    n_images : int, default=100
        The number of images.
    width : int, default=320
        Their width in pixels.
    height : int, default=240
        Their height in pixels.
    colour : bool, default=True
        Whether the images have three colours, or are grey.
    noise : float, default=4.0
        The standard deviation of the camera's noise, in grey levels.
    prevalence : float, default=0.35
        The probability that an image has a given object.
    shift : float, default=0.0
        The standard deviation of an object's place in pixels, as if it were put back by hand.
    light : float, default=0.0
        The standard deviation of an image's brightness, as a share of that brightness.
    random_state : int, Generator or RandomState, optional
        The seed. By default each call differs.

    Returns
    -------
    images : ndarray of uint8 of shape (n_images, height, width, 3)
        The images. Grey ones lack the last axis.
    truth : FeatureTruth
        Which image has which object, and the objects in their usual places and light.
    """
    check_whole("n_images", n_images)
    check_whole("width", width, least=8)
    check_whole("height", height, least=8)
    check_fraction("prevalence", prevalence)
    check_noise(noise)
    for name, value in (("shift", shift), ("light", light)):
        if not 0 <= value < np.inf:
            raise bad_option(name, "a finite number from 0 up", value)
    require_memory(3.0 * (n_images + 200) * width * height, f"{n_images:,} scenes of this size")
    rng = as_generator(random_state)
    x, y = np.meshgrid(np.linspace(0, 4 / 3, width), np.linspace(0, 1, height))
    desk = _desk(rng, x, y)
    places = {
        _banknote: (0.36, 0.26),
        _mug: (1.0, 0.26),
        _apple: (0.32, 0.74),
        _phone: (0.98, 0.73),
    }
    layers = [draw((x - u) / 0.24, (y - v) / 0.24) for draw, (u, v) in places.items()]
    pictures = np.array([desk, *(_with_object(desk, each) for each in layers)])
    pictures = pictures if colour else pictures @ LUMA
    flat = pictures.reshape(len(pictures), -1)
    present = (rng.random((n_images, len(places))) < prevalence).astype(np.float64)
    truth = FeatureTruth(present, flat[1:] - flat[0], flat[0])
    images = np.empty((n_images, flat.shape[1]), dtype=np.uint8)
    for image, values in zip(images, present, strict=True):
        grain = noise * rng.standard_normal(len(image), dtype=np.float32)
        scene = truth.background.copy()
        for added in truth.components[values > 0]:
            scene += _moved(rng, added.reshape(pictures.shape[1:]), shift).ravel()
        scene *= rng.normal(1, light) if light else 1.0
        image[:] = np.round(scene + grain).clip(0, 255)
    return images.reshape(n_images, *pictures.shape[1:]), truth
