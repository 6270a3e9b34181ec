"""The words of a text, in any script."""

import unicodedata

_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
"""How Unicode's names start for the letters of scripts that put no space between words."""
_INSIDE_WORDS = "'\N{RIGHT SINGLE QUOTATION MARK}\N{SOFT HYPHEN}\N{ZERO WIDTH NON-JOINER}"
_QUOTED_LETTERS = 60


class _Spacing(dict[int, str]):
    """A table for ``str.translate`` that puts spaces around words, filled as it is used."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        category = unicodedata.category(char)[0]
        if char in _INSIDE_WORDS or (category in "LMN" and not is_unspaced(char)):
            return self.setdefault(code, char)
        return self.setdefault(code, " " if category in "CZ" else f" {char} ")


_SPACING = _Spacing()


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


def quoted(text: str) -> str:
    """Quote a text on one line, or the start of a long one."""
    line = " ".join(text.split())
    return repr(line if len(line) <= _QUOTED_LETTERS else f"{line[: _QUOTED_LETTERS - 1]}…")
