"""Topics of a post: latent Dirichlet allocation over TF-IDF, with Chinese cut into words by jieba.

scikit-learn and jieba take seconds to load, so they are imported only once there is text.
"""

import re
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Any, Self

import numpy as np
import polars as pl

from cassubts.pipeline.errors import InputError
from cassubts.pipeline.ragged import Array

LINK = r"(?i)(?:https?://|www\.)[!-~]+"
HASHTAG = r"[#＃]\w"
MENTION = r"(?:^|[^0-9A-Za-z_])[@＠]\w"

TOPICS = 10
VOCABULARY = 5000
SAMPLE = 10_000
LONGEST = 2000
"""Characters of a text that are read for its topics."""

_MOST_STEPS = 100
_HAN = "\u3400-\u9fff"
_RUNS = re.compile(rf"([{_HAN}]+)|([^\W\d_{_HAN}]{{2,}})")


def words(text: str) -> list[str]:
    """Return the words of two characters or more, in lower case, without links."""
    runs = _RUNS.findall(re.sub(LINK, " ", text[:LONGEST]).lower())
    return [word for han, other in runs for word in (_segmenter().cut(han) if han else [other]) if len(word) > 1]


@cache
def _segmenter() -> Any:
    import jieba

    segmenter = jieba.Tokenizer()
    # jieba's own `initialize` logs to the terminal, and trusts and writes a cache in the shared temporary folder.
    segmenter.FREQ, segmenter.total = segmenter.gen_pfdict(segmenter.get_dict_file())
    segmenter.initialized = True
    return segmenter


@dataclass(frozen=True)
class Topics:
    """Plain lists, so that it is stored as JSON."""

    vocabulary: list[str]
    idf: list[float]
    weights: list[list[float]]
    """exp E[log p(word | topic)], [topics, vocabulary]."""

    @classmethod
    def fit(cls, texts: pl.Series) -> Self | None:
        """Learn from up to `SAMPLE` texts. Return None if no word occurs in two of them."""
        _require_extra()
        from sklearn.decomposition import LatentDirichletAllocation
        from sklearn.feature_extraction.text import TfidfVectorizer

        texts = texts.filter(texts.str.len_chars() > 0)
        tfidf = TfidfVectorizer(analyzer=words, min_df=2, max_features=VOCABULARY)
        try:
            matrix = tfidf.fit_transform(texts.gather_every(len(texts) // SAMPLE + 1))
        except ValueError:  # scikit-learn's word for an empty vocabulary
            return None
        model = LatentDirichletAllocation(TOPICS, random_state=0).fit(matrix)
        return cls(tfidf.get_feature_names_out().tolist(), tfidf.idf_.tolist(), model.exp_dirichlet_component_.tolist())

    def shares(self, texts: pl.Series) -> Array:
        """Return each text's mixture of topics, [texts, topics], by the E-step of Hoffman, Blei and Bach (2010)."""
        _require_extra()
        from scipy.special import digamma
        from sklearn.feature_extraction.text import TfidfVectorizer

        weights, mixture = np.array(self.weights).T, np.ones((len(texts), len(self.weights)))
        tfidf = TfidfVectorizer(analyzer=words, vocabulary=self.vocabulary)
        tfidf.idf_ = np.array(self.idf)
        matrix, moving = tfidf.transform([*texts, ""]), np.arange(len(texts))  # it refuses an empty list
        for _ in range(_MOST_STEPS):
            last, terms = mixture[moving], matrix[moving]
            expected = np.exp(digamma(last) - digamma(last.sum(1, keepdims=True)))
            terms.data /= (expected.repeat(np.diff(terms.indptr), 0) * weights[terms.indices]).sum(1) + 1e-16
            mixture[moving] = expected * (terms @ weights) + 1 / len(self.weights)
            if not len(moving := moving[np.abs(mixture[moving] - last).mean(1) >= 1e-3]):
                break
        return mixture / mixture.sum(1, keepdims=True)


def _require_extra() -> None:
    if not (find_spec("sklearn") and find_spec("jieba")):
        raise InputError('Post text needs the topics extra: run pip install ".[topics]" in your copy of cassubts.')
