"""Normalises the spelling of names and categories, and lists the missing-value markers."""

import re
import unicodedata

MISSING_WORDS = frozenset(["na", "nan", "nat", "null", "none"])
MISSING = MISSING_WORDS | {"", "n/a", "#n/a", "<na>", "?", "-", ".", "\N{EM DASH}"}
"""The usual marks of a missing cell, in lower case."""
_INVISIBLE, _ODD_SPACES = "[\u200b\u2060\ufeff\u00ad]", "[\u00a0\u2007\u2009\u202f]"
_FULL_WIDTH = re.compile("[\u3000\uff01-\uff9f]+")


def normalize(text: str) -> str:
    """One spelling for what looks the same: composed accents, and plain spaces."""
    if text.isascii():
        return text
    return re.sub(_ODD_SPACES, " ", re.sub(_INVISIBLE, "", unicodedata.normalize("NFC", text)))


def narrow(text: str) -> str:
    """Convert full-width letters and digits. Full NFKC would also turn m² into m2."""
    if text.isascii():
        return text
    return _FULL_WIDTH.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)


def name_key(name: str) -> str:
    """A key for a column's name that ignores letter case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", narrow(name)).casefold()


def category_key(cell: str) -> str:
    """A key for a category that ignores case, and the ".0" that pandas may add to a code."""
    whole = cell.removesuffix(".0")
    return whole if whole.lstrip("-").isdecimal() else " ".join(cell.casefold().split())


def as_cell(text: str) -> str:
    return narrow(normalize(text)).strip()
