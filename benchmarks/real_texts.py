"""Print the manual's table of trees from embeddings: python -m benchmarks.real_texts DATA_DIR"""

import argparse
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from benchmarks.real_tables import print_line
from latentia import HierarchicalLDA

Labellings = Iterator[tuple[str, NDArray[np.integer]]]


def words(texts: list[str], embeddings: NDArray, k: int, seed: int) -> Labellings:
    model = HierarchicalLDA(random_state=seed, n_jobs=1, verbose=False).fit(texts)
    yield "Words alone", model.paths_[:, 1]


def joint(texts: list[str], embeddings: NDArray, k: int, seed: int) -> Labellings:
    model = HierarchicalLDA(random_state=seed, n_jobs=1, verbose=False)
    yield "With embeddings", model.fit(texts, embeddings=embeddings).paths_[:, 1]
    yield "Cut", model.cut(k)


def k_means(texts: list[str], embeddings: NDArray, k: int, seed: int) -> Labellings:
    yield "k-means", KMeans(k, n_init=3, random_state=seed).fit_predict(embeddings)


def bertopic(texts: list[str], embeddings: NDArray, k: int, seed: int) -> Labellings:
    from bertopic import BERTopic

    model = BERTopic(language="multilingual")  # or it would strip all but ASCII letters
    model.umap_model.set_params(random_state=seed)
    topics = model.fit_transform(texts, embeddings)[0]
    yield "BERTopic", np.array(topics)
    if -1 in topics:
        topics = model.reduce_outliers(texts, topics, strategy="embeddings", embeddings=embeddings)
    yield "Outliers placed", np.array(topics)


METHODS = {method.__name__: method for method in (words, joint, k_means, bertopic)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    scores, seconds = [], dict.fromkeys(options.methods, 0.0)
    for path in sorted([*options.data.glob("corpora/*.gz"), *options.data.glob("short/*.gz")]):
        name, table = path.name.split(".")[0], pd.read_csv(path)
        stored = np.load(options.data / "embeddings" / f"{name}.npz")["embeddings"]
        inputs = table["text"].fillna("").tolist(), normalize(stored.astype(np.float64))
        k, found = table["truth"].nunique(), {}
        for method in options.methods:
            began = time.process_time()
            with threadpool_limits(1):
                found |= dict(METHODS[method](*inputs, k, options.seed))
            seconds[method] += time.process_time() - began
        if not scores:
            print_line("Corpus", "Groups", *found)
            print("|---" * (2 + len(found)) + "|")
        scores.append([adjusted_rand_score(table["truth"], labels) for labels in found.values()])
        sizes = [len(set(labels)) for labels in found.values()]
        print_line(name, k, *(f"{s:.2f} ({n})" for s, n in zip(scores[-1], sizes, strict=True)))
    print_line("**Mean**", "", *(f"**{mean:.2f}**" for mean in np.mean(scores, axis=0)))
    print("\nCPU seconds:", ", ".join(f"{name} {s:.0f}" for name, s in seconds.items()))


if __name__ == "__main__":
    main()
