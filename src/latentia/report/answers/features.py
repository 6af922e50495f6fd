"""The answer of LatentFeatures."""

import base64
import math
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from rich.console import Group, RenderableType
from rich.table import Table as Grid
from rich.text import Text

from latentia.core.messages import Message, Option
from latentia.data.readers.images import as_picture, png_bytes
from latentia.report.answer import MAX_PRINTED, Answer, Figure, Section, Table
from latentia.report.charts import heatmap, shorten
from latentia.report.feature_figures import (
    draw_feature_matrix,
    draw_fit,
    draw_pictures,
    pictures_size,
    signed_picture,
)
from latentia.report.identifiers import identified
from latentia.report.page import render
from latentia.report.words import counted, number_text
from latentia.results.features import FeatureResult

MAX_PICTURES = 23
MAX_DIMENSIONS = 12  # that are drawn
MAX_SKETCHES = 8
MAX_TABLED_COLUMNS = 5000
SKETCH_WIDTH = 16
MANY_FEATURES = 0.5  # for each column
DENSE_SHARE = 0.7
SHADES = (" ", "░", "▒", "▓", "█")
GALLERY_CSS = """
.gallery { display: grid; grid-template-columns: repeat(auto-fill, minmax(140px, 1fr)); gap: 14px; }
.gallery figure { margin: 0; font-size: 13px; }
.gallery img { display: block; width: 100%; max-height: 320px; image-rendering: pixelated; }
.gallery span { display: block; color: var(--muted); }
"""
GALLERY_SIDE = 400  # pixels; larger pictures are thinned on the page


def noise_text(noun: str, n_dimensions: int, size: str) -> str:
    """The headline's sentences on the noise. `noun` is what a row is called."""
    if n_dimensions == 0:
        return f"The noise has size {size}."
    return (
        f"The {noun}s also vary continuously in {counted(n_dimensions, 'dimension')}, which "
        f"{'is' if n_dimensions == 1 else 'are'} taken as noise. The other noise has size {size}."
    )


class FeatureAnswer(Answer[FeatureResult]):
    title = "Features"
    unit = "features"

    def __init__(self, result: FeatureResult) -> None:
        super().__init__(result)
        self.image_shape = result.schema.image_shape
        self.columns = result.schema.used_names
        self.noun = "row" if self.image_shape is None else "image"
        if self.image_shape is not None:
            self.shape_units = ("images", "values each")

    def shape(self) -> tuple[int, int]:
        return len(self.result.features), len(self.columns)

    def count(self) -> int:
        return self.result.features.shape[1]

    def headline(self) -> str:
        rows, noise = counted(self.shape()[0], self.noun), number_text(self.result.sigma_x)
        low, high = self.result.noise.min(), self.result.noise.max()
        if high > 2 * low:
            noise = f"{number_text(low)} to {number_text(high)}, by column"
        elif self.result.options["standardise"]:
            noise += " (in units of each column's spread)"
        noise = noise_text(self.noun, len(self.result.loadings), noise)
        if self.count() == 0:
            return f"No features stand out from the noise in {rows}. {noise}"
        each = self.result.features.sum(axis=1).mean()
        return (
            f"The {rows} are made of {counted(self.count(), 'feature')}, {each:.1f} each on "
            f"average{', on a common background' * bool(self.result.options['offset'])}. "
            f"{noise}"
        )

    def remarks(self) -> list[str]:
        remarks: list[str] = []
        side = math.isqrt(len(self.columns))
        typical = int(np.median(self.result.posterior.counts))
        if typical > 1.5 * self.count() + 2:
            remarks.append(
                f"A typical draw has {typical} features. The others are faint or do not recur: "
                "they take up variation that is neither these features nor plain noise."
            )
        if self.count() > (most := self.result.posterior.counts.max()):
            remarks.append(
                f"No single draw has more than {most} features. The answer has {self.count()} "
                "because it gathers those that recur from all chains."
            )
        if self.count() > max(10, MANY_FEATURES * min(self.shape())):
            remarks.append(
                "So many features usually mean that the data are not sums of a few parts. They "
                "then describe the data well together, but may mean little one by one."
            )
        if self.count() == 0 and len(self.result.loadings):
            why = "Features that are faint, or that come by degrees, count as continuous variation."
            options = Option("correlated_noise", False), " or ", Option("values", "continuous")
            remarks.append(Message(why, " To list them, use ", *options, ".", code="no_features"))
        is_dense = self.result.membership.mean(axis=0) > DENSE_SHARE
        if self.result.options["values"] == "continuous" and is_dense.sum() > 1:
            remarks.append(
                f"Features that most {self.noun}s have are fixed only up to a rotation, as in "
                "factor analysis. Chains can differ on them and still predict alike."
            )
        is_bare = self.image_shape is None and not self.result.schema.is_named
        if is_bare and side > 3 and side**2 == len(self.columns):
            remarks.append(f"If the rows are images, --shape {side}x{side} draws the features.")
        return remarks

    @cached_property
    def _summary(self) -> pd.DataFrame:
        summary = self.result.summary.rename(columns={"rows": f"{self.noun}s"})
        if self.image_shape is None:
            summary["largest effects"] = [*map(self._largest_effects, self.result.components)]
        return summary

    @cached_property
    def _dimensions(self) -> pd.DataFrame:
        loadings = self.result.loadings
        lengths = np.linalg.norm(loadings / self.result.noise, axis=1)
        table = pd.DataFrame({"strength": lengths, "share": lengths**2 / np.sum(lengths**2)})
        if self.image_shape is None:
            table["largest effects"] = [*map(self._largest_effects, loadings)]
        return table.rename_axis("dimension")

    def _largest_effects(self, image: NDArray[np.float64]) -> str:
        size = np.abs(image) / self.result.noise
        largest = np.argsort(-size, kind="stable")[:3]
        clear = largest[size[largest] >= 0.2 * size.max()]
        named = self.result.schema.is_named
        names = [shorten(self.columns[j], 20) if named else f"column {j}" for j in clear]
        amounts = [f"{'+' * int(image[j] > 0)}{number_text(image[j])}" for j in clear]
        return ", ".join(map(": ".join, zip(names, amounts, strict=True)))

    def details(self) -> dict[str, Any]:
        return {
            "image_shape": self.image_shape,
            "features": self._summary.reset_index(),
            "dimensions": self._dimensions.reset_index(),
        }

    def terminal(self) -> RenderableType | pd.DataFrame:
        if self.image_shape is None or self.count() == 0:
            return self._summary
        sketches = [self._sketch(k) for k in range(min(self.count(), MAX_SKETCHES))]
        grid = Grid.grid(padding=(1, 3))
        for start in range(0, len(sketches), 4):
            grid.add_row(*sketches[start : start + 4])
        more = self.count() - len(sketches)
        return Group(grid, Text(f"and {more} more")) if more else grid

    def _title(self, unit: str, k: int) -> str:
        return f"{unit} {self.label(k) if unit == 'feature' else k}"

    def listed_parts(self) -> range:
        return range(MAX_PRINTED if self.image_shape is None else MAX_SKETCHES)

    def _sketch(self, k: int) -> Text:
        """Where the feature changes the image, in characters twice as tall as they are wide."""
        size = np.square(np.atleast_3d(self._image(self.result.components[k]))).mean(axis=2)
        height, width = size.shape
        across = min(SKETCH_WIDTH, 2 * width)
        down = int(np.clip(round(across * height / width / 2), 1, SKETCH_WIDTH))
        for axis, cells in enumerate((down, across)):
            starts = np.arange(cells) * size.shape[axis] // cells
            counts = np.diff(starts, append=size.shape[axis]).clip(min=1)
            size = np.add.reduceat(size, starts, axis=axis) / np.expand_dims(counts, 1 - axis)
        size = np.sqrt(size - size.min() * (size.min() < size.max() / 2))  # less the noise's part
        levels = np.round(size / (size.max() or 1.0) * (len(SHADES) - 1)).astype(int)
        line = self._summary.iloc[k]
        sketch = Text(f"feature {k}\n", style="bold")
        sketch.append("".join("".join(SHADES[i] for i in row) + "\n" for row in levels), "not bold")
        sketch.append(f"in {line['share']:.0%}, p {line['probability']:.2f}", "not bold dim")
        return sketch

    def _per_row(self, values: NDArray[Any]) -> pd.DataFrame:
        names = self.result.row_names or range(1, len(values) + 1)
        index = pd.Index(names, name=self.noun)
        rows = pd.DataFrame(values, index, [f"feature_{k}" for k in range(self.count())])
        return identified(rows, self.result.identifiers)

    def tables(self) -> list[Table]:
        result = self.result
        about = (
            "Probability is the share of the draws that have the feature. Strength is its length "
            "over the noise's size: below about 4, it is hard to tell who has it. Stability "
            "is how well separate chains reproduce it, from 0 to 1."
        )
        tables = [
            Table("features", "The features", self._summary, about),
            Table("membership", "Who has what", self._per_row(result.membership), on_page=False),
        ]
        if len(result.loadings):
            about = (
                "Strength is the length of one standard deviation, over the noise's size. Share is "
                "the dimension's part of all the continuous variation."
            )
            title, on_page = "What varies continuously", self.image_shape is None
            tables.append(Table("dimensions", title, self._dimensions, about, on_page))
        if result.options["values"] != "binary":
            tables.append(Table("values", "How much", self._per_row(result.values), on_page=False))
        if self.image_shape is None or len(self.columns) <= MAX_TABLED_COLUMNS:
            effects = {f"feature_{k}": image for k, image in enumerate(result.components)}
            effects |= {f"dimension_{k}": image for k, image in enumerate(result.loadings)}
            index = pd.Index(self.columns, name="column")
            frame = pd.DataFrame(
                {"background": result.background} | effects | {"noise": result.noise}, index
            )
            tables.append(Table("components", "What each feature adds", frame, on_page=False))
        return tables

    def _image(self, flat: NDArray[np.float64]) -> NDArray[np.float64]:
        return flat.reshape(self.image_shape or -1)

    def _scenes(self, most: int) -> list[NDArray[np.uint8]]:
        """The background alone, then with each feature at its mean size."""
        result = self.result
        amounts = np.abs(result.values).sum(axis=0) / result.features.sum(axis=0)
        added = amounts[:most, None] * result.components[:most]
        scenes = np.vstack([result.background, result.background + added])
        is_8_bit = result.is_8_bit and scenes.max() > 64
        black, white = (0, 255) if is_8_bit else (scenes.min(), scenes.max())
        return [as_picture(self._image(scene), black, white) for scene in scenes]

    def figures(self) -> list[Figure]:
        result = self.result
        matrix = Figure(
            "matrix",
            "Who has which feature",
            lambda ax: draw_feature_matrix(
                ax, result.features, result.membership, result.row_names, self.label
            ),
            "The left-ordered matrix, with rows that have the same features next to each other.",
            (5.0, 4.2),
        )
        fit = Figure(
            "fit",
            "Does the model fit?",
            lambda ax: draw_fit(ax, result.fit_check()),
            "Rows simulated from the model beside the real ones. If it fits, the histograms agree "
            "and the correlations lie along the line.",
            (9.0, 3.2),
        )
        if self.image_shape is not None:
            return [self._pictures(), matrix, fit]
        variation = [self._variation()] if len(result.loadings) else []
        return [self._effects(), *variation, matrix, fit]

    def sections(self) -> list[Section]:
        if self.image_shape is None:
            return []
        result, sections = self.result, []
        if self.count():
            shares = [f"in {share:.0%}" for share in self._summary["share"][:MAX_PICTURES]]
            caption = (
                "Grey is no change. Each picture has its own contrast, so that faint features "
                "show; below it are its share of the images and its largest change."
            )
            html = self._gallery("feature", result.components, shares)
            sections.append(Section("What each feature adds", html, caption, GALLERY_CSS))
        if len(result.loadings):
            shares = [f"{share:.0%}" for share in self._dimensions["share"][:MAX_DIMENSIONS]]
            caption = (
                "These come by degrees, and are taken as noise. A change of light looks like the "
                "scene, and a shift like an object's edges. Below each picture are its share of "
                "the continuous variation, and the largest change that a standard deviation makes."
            )
            if len(shares) < len(result.loadings):
                caption += f" The {len(shares)} strongest of {len(result.loadings)} are shown."
            html = self._gallery("dimension", result.loadings, shares)
            sections.append(Section("What varies continuously", html, caption, GALLERY_CSS))
        return sections

    def _gallery(self, unit: str, images: NDArray[np.float64], shares: list[str]) -> str:
        """As many of the images as there are shares."""
        step, pictures = -(-max((self.image_shape or ())[:2]) // GALLERY_SIDE), []
        for k, (image, share) in enumerate(zip(images, shares, strict=False)):
            png = png_bytes(signed_picture(self._image(image)[::step, ::step]))
            about = f"{share}, up to {number_text(np.abs(image).max())}"
            pictures.append((self._title(unit, k), about, base64.b64encode(png)))
        return render("gallery.html", pictures=pictures)

    def _effects(self) -> Figure:
        title, cause = "What each feature adds", "when a row has the feature"
        return self._heatmap("components", title, "feature", self.result.components, cause)

    def _variation(self) -> Figure:
        title, cause = "What varies continuously", "for a standard deviation of the dimension"
        loadings = self.result.loadings[:MAX_DIMENSIONS]
        return self._heatmap("loadings", title, "dimension", loadings, cause)

    def _heatmap(
        self, name: str, title: str, unit: str, images: NDArray[np.float64], cause: str
    ) -> Figure:
        rows, units = [self._title(unit, k) for k in range(len(images))], "the data's units"
        if self.result.noise.max() > 2 * self.result.noise.min():
            images, units = images / self.result.noise, "units of its noise"
        return Figure(
            name,
            title,
            lambda ax: heatmap(
                ax, images, rows=rows, columns=self.columns, label="", diverging=True
            ),
            f"The change in each column, in {units}, {cause}.",
            (9.0, float(np.clip(1.6 + 0.25 * len(images), 2.4, 7.0))),
        )

    def _pictures(self) -> Figure:
        shown = min(self.count(), MAX_PICTURES)
        titles = ["background", *(shorten(self._title("feature", k), 22) for k in range(shown))]
        which = (
            "Each feature" if shown == self.count() else f"Each of the {shown} commonest features"
        )
        return Figure(
            "components",
            "The features on the background",
            lambda ax: draw_pictures(ax, dict(zip(titles, self._scenes(shown), strict=True))),
            f"{which} alone on the background.",
            pictures_size(len(titles), self.image_shape or ()),
        )

    def files(self) -> dict[str, bytes]:
        if self.image_shape is None:
            return {}
        background, *scenes = self._scenes(self.count())
        pictures = {"background": background}
        for k, (image, scene) in enumerate(zip(self.result.components, scenes, strict=True)):
            pictures[f"feature_{k}"] = signed_picture(self._image(image))
            pictures[f"feature_{k}_on_background"] = scene
        for k, image in enumerate(self.result.loadings[:MAX_DIMENSIONS]):
            pictures[f"dimension_{k}"] = signed_picture(self._image(image))
        return {f"features/{name}.png": png_bytes(picture) for name, picture in pictures.items()}
