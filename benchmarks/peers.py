"""What a user of scikit-learn would do with the same data."""

import pandas as pd
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.mixture import GaussianMixture


def standardised(table: pd.DataFrame):
    numbers = table.select_dtypes("number").loc[:, lambda t: t.std() > 0]
    Z = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
    if len(words := table.select_dtypes(exclude="number").columns):
        Z = Z.join(pd.get_dummies(table[words].astype("string")))
    return Z.to_numpy(float)


def by_bic(table: pd.DataFrame, most: int):
    Z = standardised(table)
    fits = (
        GaussianMixture(k, covariance_type=shape, random_state=0).fit(Z)
        for shape in ("full", "tied", "diag", "spherical")
        for k in range(1, most + 1)
    )
    return min(fits, key=lambda fitted: fitted.bic(Z)).predict(Z)


def by_nmf(texts: list[str], k: int):
    is_spaced = sum(text.count(" ") for text in texts) > 3 * len(texts)
    words = {"stop_words": "english"} if is_spaced else {"analyzer": "char", "ngram_range": (1, 2)}
    weights = TfidfVectorizer(min_df=3, max_df=0.3, sublinear_tf=True, **words).fit_transform(texts)
    return NMF(k, init="nndsvda", max_iter=400, random_state=0).fit_transform(weights).argmax(1)
