"""The words of a text, in any script."""

import re
import unicodedata
from collections.abc import Callable

_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
"""How Unicode's names start for the letters of scripts that put no space between words."""
_INSIDE_WORDS = "'\N{RIGHT SINGLE QUOTATION MARK}\N{SOFT HYPHEN}\N{ZERO WIDTH NON-JOINER}"
_REPEATS = re.compile("(?<=x)x+|(?<=X)X+|(?<=9)9+")
_QUOTED_LETTERS = 60


class _Translation(dict[int, str]):
    """A table for ``str.translate`` that asks a function once about each character."""

    def __init__(self, translated: Callable[[str], str]) -> None:
        self._translated = translated

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, self._translated(chr(code)))


def _spaced(char: str) -> str:
    category = unicodedata.category(char)[0]
    if char in _INSIDE_WORDS or (category in "LMN" and not is_unspaced(char)):
        return char
    return " " if category in "CZ" else f" {char} "


def _shaped(char: str) -> str:
    if (category := unicodedata.category(char)[0]) in "LM" or char in _INSIDE_WORDS:
        return "X" if char.isupper() else "x"
    return "9" if category == "N" else char


_SPACING, _SHAPING = _Translation(_spaced), _Translation(_shaped)


def is_unspaced(char: str) -> bool:
    """Tell whether a character is of a script that puts no space between words."""
    return unicodedata.name(char, "").startswith(_UNSPACED)


def split_words(text: str) -> list[str]:
    """Split a text into its words as they are written.

    A punctuation mark or an emoji counts as a word, and so does each letter of an unspaced script.
    """
    return text.translate(_SPACING).split()


def words_of(text: str) -> list[str]:
    """Split a text into its words, each in one spelling whatever its case and Unicode form."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return split_words(folded.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))


def shapes_of(text: str) -> list[str]:
    """Give the shape of each of a text's words: ``Xx`` for "Study", and ``x9`` for "no12"."""
    shapes = unicodedata.normalize("NFKC", text).translate(_SPACING).translate(_SHAPING)
    return _REPEATS.sub("", shapes).split()


def quoted(text: str) -> str:
    """Quote a text on one line, or the start of a long one."""
    line = " ".join(text.split())
    return repr(line if len(line) <= _QUOTED_LETTERS else f"{line[: _QUOTED_LETTERS - 1]}…")
