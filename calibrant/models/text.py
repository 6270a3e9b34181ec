"""Text as a linear model of its words, their character n-grams, and pairs of words.

A text's *terms* are its different words and pairs of neighbouring words. A word's *grams* are
itself and its character n-grams, which let a misspelt or inflected word count like its relatives
(Bojanowski et al., TACL 2017). A pair's only gram is itself. Texts are held as texts by terms and
terms by grams, two sparse matrices that are far smaller than their product.
"""

import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from itertools import count, pairwise

import numpy as np
from scipy.sparse import csr_array

from ..arrays import Floats
from ..columns.strings import Strings, locate
from ..columns.words import words_of
import os
_GRAM_SIZES = eval(os.environ.get("SIZES","(2, 3, 4, 5)"))
_LONGEST_WORD = 40


def terms_of(text: str) -> list[str]:
    """List a text's words and then its pairs of words, each once."""
    words = words_of(text)
    if os.environ.get("EDGE"):
        return list(dict.fromkeys([*words, *map(" ".join, pairwise(["", *words, ""]))]))
    return list(dict.fromkeys([*words, *map(" ".join, pairwise(words))]))


def grams_of(term: str) -> list[str]:
    """List a term's grams. Angle brackets mark where a word starts and ends."""
    if " " in term:
        return [term]
    word = f"<{term[:_LONGEST_WORD]}>"
    pieces = (word[at : at + size] for size in _GRAM_SIZES for at in range(len(word) - size + 1))
    return list(dict.fromkeys([word, *pieces]))


@dataclass(frozen=True, eq=False)
class Bags:
    """Some texts as bags of terms, and those terms as bags of grams."""

    terms: list[str]
    grams: list[str]
    text_terms: csr_array
    term_grams: csr_array

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Bags":
        """Split texts into terms and grams."""
        terms, text_terms = _incidence(map(terms_of, texts))
        grams, term_grams = _incidence(map(grams_of, terms))
        return cls(terms, grams, text_terms, term_grams)


def _incidence(lists: Iterable[list[str]]) -> tuple[list[str], csr_array]:
    """Give the different items of some lists, and a matrix of which list has which."""
    numbers: dict[str, int] = defaultdict(count().__next__)
    indices, ends = array("i"), array("i", [0])
    for items in lists:
        indices.extend(map(numbers.__getitem__, items))
        ends.append(len(indices))
    shape = len(ends) - 1, len(numbers)
    return list(numbers), csr_array((np.ones(len(indices)), indices, ends), shape)
