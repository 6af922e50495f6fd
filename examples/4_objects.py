"""Four objects in 100 images, put back by hand: features (IBP) beside classes (CRP).

The webcam photographs of Griffiths and Ghahramani (2006) could not be obtained. Generated scenes of
the same size stand in for them. images/blocks.npz is the example data of PyIBP.
"""

import inputs
import matplotlib.pyplot as plt
import numpy as np
from sklearn.decomposition import PCA

import latentia
from latentia.datasets import make_scenes
from latentia.likelihoods import SphericalGaussian

data, figures = inputs.folders(__doc__)
RUN = {"random_state": 0, "verbose": False}

images, truth = make_scenes(100, colour=False, shift=1.5, light=0.03, random_state=0)
pixels, clean = images.reshape(100, -1), truth.background + truth.values @ truth.components
features = latentia.LatentFeatures(**RUN).fit(images)
scores = PCA(99).fit_transform(pixels)  # keeps every distance between the images
labels = latentia.CRPMixture(likelihood=SphericalGaussian(), **RUN).fit(scores).labels_
classes = np.array([pixels[labels == k].mean(axis=0) for k in range(labels.max() + 1)])
by_features = features.inverse_transform(features.values_).reshape(100, -1)

right = sum((z == features.features_.T).all(axis=1).any() for z in truth.features.T)
print(f"{len(features.components_)} features, {right} of them exactly an object's images")
print(f"{len(classes)} classes, for {len(np.unique(truth.values, axis=0))} sets of objects")
print(f"{features.loadings_.shape[1]} dimensions of continuous variation")
for name, found in (("features", by_features), ("classes", classes[labels])):
    print(f"error of the reconstruction by {name}: {np.sqrt(np.mean((found - clean) ** 2)):.2f}")

shown = np.unique(truth.values, axis=0, return_index=True)[1][-5:]
dimensions = features.loadings_.to_numpy().T
rows = {
    "images": pixels[shown],
    "rebuilt from\nfeatures": by_features[shown],
    f"background and\n{len(features.components_)} features": [
        features.background_,
        *(128 + features.components_),
    ],
    "what varies\ncontinuously": [128 + 127 * d / np.abs(d).max() for d in dimensions[:5]],
    f"largest 5 of\n{len(classes)} classes": classes[:5],
}
figure, axes = plt.subplots(len(rows), 5, figsize=(7.5, 5.5), layout="constrained")
for line, (title, pictures) in zip(axes, rows.items(), strict=True):
    line[0].set_ylabel(title, fontsize=9)
    for ax, picture in zip(line, pictures, strict=False):
        ax.imshow(picture.reshape(240, 320), cmap="gray", vmin=0, vmax=255)
        ax.set(xticks=[], yticks=[])
figure.savefig(figures / "objects.png", dpi=90)

blocks, shapes = inputs.blocks(data)
model = latentia.LatentFeatures(**RUN).fit(blocks.reshape(-1, 6, 6))
error = np.abs(model.components_ - shapes[:, None]).max(axis=2).min(axis=1).max()
print(f"blocks: {len(model.components_)} features, no pixel off by more than {error:.2f}")
figure, ax = plt.subplots(figsize=(7.5, 1.8), layout="constrained")
latentia.plot.draw(model, "components", ax)
figure.savefig(figures / "objects-blocks.png", dpi=90)
