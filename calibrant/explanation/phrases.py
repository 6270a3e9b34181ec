"""The words of a text that counted, found by scoring its row without each of them.

Leaving one out at a time (Li, Monroe and Jurafsky 2016) needs nothing but the model's scores, so it
serves a user's own model as well.
"""

import unicodedata

import numpy as np

from ..arrays import Floats
from ..columns.strings import carrying, marked
from ..columns.words import split_words
from ..models.model import CalibratedModel

_MOST_TRIED, _MOST_WORDS, _MOST_PHRASES = 30, 4, 3
_LEAST_SHARE = 0.3
"""A word is named if it does at least this share of what the weightiest one does."""


def telling_phrases(
    model: CalibratedModel, row: Floats, position: int, effects: Floats
) -> list[list[str]]:
    """List, for each output, the phrases of a text cell that push the way of its SHAP value.

    ``effects`` are the cell's ``(outputs,)`` SHAP values. The weightiest phrase comes first.
    """
    column = model.schema.columns[position]

    def scores(texts: list[str]) -> Floats:
        values = marked(column.name, np.zeros(len(texts)), texts)
        rows = carrying(np.tile(row, (len(texts), 1)), row, values)
        rows[:, position] = values
        return model.scorer.scores(rows)

    pieces = _pieces(text := column.cells(row[position : position + 1])[0])
    keys = [piece.casefold() for piece in pieces]
    words = [key for key in dict.fromkeys(keys[1::2]) if unicodedata.category(key[0])[0] != "P"]
    if len(words) < 2:
        return [[text.strip()] for _ in effects]
    if len(words) > _MOST_TRIED:  # Those that tell most by themselves are tried.
        alone = scores(words)
        sizes = np.abs(alone - np.median(alone, axis=0)).max(axis=1)
        words = [words[at] for at in np.argsort(-sizes, kind="stable")[:_MOST_TRIED]]
    shorter = [
        "".join(piece for piece, key in zip(pieces, keys, strict=True) if key != word)
        for word in words
    ]
    whole, *without = scores([text, *shorter])
    pushes = (whole - np.array(without)) * np.sign(effects)
    return [_phrases(pieces, dict(zip(words, each, strict=True))) for each in pushes.T]


def _pieces(text: str) -> list[str]:
    """Cut a text into what stands before each word, and that word, in turn."""
    pieces, end = [], 0
    for word in split_words(text):
        start = text.index(word, end)
        pieces += [text[end:start], word]
        end = start + len(word)
    return pieces


def _phrases(pieces: list[str], pushes: dict[str, float]) -> list[str]:
    """Pick the words that push most, each with any others of them that stand right beside it."""
    ranked = sorted(pushes, key=pushes.__getitem__, reverse=True)[:_MOST_WORDS]
    named = [word for word in ranked if pushes[word] > max(_LEAST_SHARE * pushes[ranked[0]], 1e-9)]
    keys = [word.casefold() for word in pieces[1::2]]
    phrases = []
    while named:
        first = last = keys.index(named.pop(0))
        while first > 0 and keys[first - 1] in named:
            named.remove(keys[first := first - 1])
        while last + 1 < len(keys) and keys[last + 1] in named:
            named.remove(keys[last := last + 1])
        phrases.append("".join(pieces[2 * first + 1 : 2 * last + 2]))
    return phrases[:_MOST_PHRASES]
