"""The words of a text, in any script."""

import unicodedata

_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
"""How Unicode's names start for the letters of scripts that put no space between words."""


class _Spacing(dict[int, str]):
    """A table for ``str.translate`` that leaves spaces between words, filled as it is used."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        category = unicodedata.category(char)
        if category == "So" or (category[0] == "L" and is_unspaced(char)):
            self[code] = f" {char} "
        elif category[0] in "LMN":
            self[code] = char
        else:
            self[code] = "" if category == "Cf" or char in "'\N{RIGHT SINGLE QUOTATION MARK}" else " "
        return self[code]


_SPACING = _Spacing()


def words_of(text: str) -> list[str]:
    """Split a text into lower-case words. An emoji is one, as is a letter of an unspaced script."""
    return unicodedata.normalize("NFKC", text).casefold().translate(_SPACING).split()


def is_unspaced(char: str) -> bool:
    """Tell whether a character is of a script that puts no space between words."""
    return unicodedata.name(char, "").startswith(_UNSPACED)
