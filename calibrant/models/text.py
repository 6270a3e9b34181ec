"""A linear model of a text's words, their character n-grams, and pairs of words.

A text's *terms* are its words, its pairs of neighbouring words, the shapes of those pairs, and the
lengths that it exceeds. A word's *grams* are itself and its character n-grams, which let a misspelt
or inflected word count like its relatives (Bojanowski et al., TACL 2017). Any other term is its own
only gram. Texts are held as texts by terms and terms by grams, two sparse matrices that are far
smaller than their product.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from hashlib import sha256
from itertools import count, pairwise

import numpy as np
from scipy.sparse import csr_array

from ..arrays import Floats
from ..columns.strings import Strings, locate
from ..columns.words import shapes_of, words_of

_GRAM_SIZES = (3, 4, 5)
_LONGEST_WORD = 40
_LENGTHS = (1, 2, 3, 4, 6, 10, 20, 50, 100)


def terms_of(text: str) -> list[str]:
    """List a text's terms, each once. In pairs, its start and its end count as empty words."""
    words = words_of(text)
    pairs = map(" ".join, pairwise(["", *words, ""]))
    shapes = (f"{first} {second} " for first, second in pairwise(["", *shapes_of(text), ""]))
    lengths = (f"over {size} words" for size in _LENGTHS if len(words) > size)
    return list(dict.fromkeys([*words, *pairs, *shapes, *lengths]))


def grams_of(term: str) -> list[str]:
    """List a term's grams, itself first. Angle brackets mark where a word starts and ends."""
    if " " in term:
        return [term]
    word = f"<{term[:_LONGEST_WORD]}>"
    pieces = (word[at : at + size] for size in _GRAM_SIZES for at in range(len(word) - size + 1))
    return list(dict.fromkeys([word, *pieces]))


def is_whole(gram: str) -> bool:
    """Tell whether a gram is a whole term, and not a piece of a word."""
    return " " in gram or (gram[0], gram[-1]) == ("<", ">")


@dataclass(frozen=True, eq=False)
class Bags:
    """Some texts as bags of terms, and those terms as bags of grams."""

    grams: list[str]
    text_terms: csr_array
    term_grams: csr_array

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Bags":
        """Split texts into terms and grams."""
        terms, text_terms = _incidence(map(terms_of, texts))
        grams, term_grams = _incidence(map(grams_of, terms))
        return cls(grams, text_terms, term_grams)

    @classmethod
    def of_batch(cls, strings: Strings) -> "Bags":
        """Give the bags of a batch's strings, which all models and fits share."""
        return strings.once(cls.__name__, lambda: cls.of(strings.texts))

    def divisors(self, scales: Floats) -> Floats:
        """Give the square root of each text's length, from the ``(grams,)`` scales.

        Divided by its whole length, as is usual in TF-IDF, a lone word would count for too much.
        """
        squares = self.text_terms @ (self.term_grams @ scales**2)
        return np.where(squares > 0, squares, 1) ** 0.25


def _incidence(lists: Iterable[list[str]]) -> tuple[list[str], csr_array]:
    """Give the different items of some lists, and a matrix of which list has which."""
    numbers: dict[str, int] = defaultdict(count().__next__)
    indices, ends = array("i"), array("i", [0])
    for items in lists:
        indices.extend(map(numbers.__getitem__, items))
        ends.append(len(indices))
    shape = len(ends) - 1, len(numbers)
    return list(numbers), csr_array((np.ones(len(indices)), indices, ends), shape)


@dataclass(frozen=True, eq=False)
class TextModel:
    """A text's score is the sum of its known grams' weights, divided as `Bags.divisors` says."""

    grams: list[str]
    scales: Floats
    """``(grams,)``: how much each adds to a text's length, which is more for a rare one."""
    weights: Floats
    """``(grams, outputs)``."""

    def scores(self, values: Floats) -> Floats:
        """Give ``(rows, outputs)`` scores for a text column's values, and 0 for a blank."""
        scores = np.zeros((len(values), self.weights.shape[1]))
        for strings, rows, places in locate(values):
            scores[rows] = strings.once(self._digest, partial(self._score_batch, strings))[places]
        return scores

    def _score_batch(self, strings: Strings) -> Floats:
        bags = Bags.of_batch(strings)
        places = np.array([self._places.get(gram, -1) for gram in bags.grams], int)
        known = places >= 0
        scales, weights = np.zeros(len(places)), np.zeros((len(places), self.weights.shape[1]))
        scales[known], weights[known] = self.scales[places[known]], self.weights[places[known]]
        return bags.text_terms @ (bags.term_grams @ weights) / bags.divisors(scales)[:, None]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {gram: at for at, gram in enumerate(self.grams)}

    @cached_property
    def _digest(self) -> bytes:
        """Identify the model by its content, since each member of a blend has a copy."""
        parts = "\n".join(self.grams).encode(), self.scales.tobytes(), self.weights.tobytes()
        return sha256(b"".join(parts)).digest()
