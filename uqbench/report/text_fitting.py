"""Fits a figure's text into a given room, by measuring the text rather than counting letters."""

import re
from collections.abc import Sequence
from itertools import pairwise

from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

SMALLEST_POINTS = 6
_HINTING = 1.03  # rendered text can be this much wider than its outline
_PHRASE_BREAK = re.compile(r"(?<=[,:]) | (?=\()")
_FORMULA = re.compile(r"(?<!\\)\$")


def inches(text: str, font: FontProperties) -> float:
    """The width of the text's longest line."""
    lines = filter(None, text.splitlines())
    widths = (text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines)
    return _HINTING * max(widths, default=0) / 72


def wrapped(text: str, font: FontProperties, room: float) -> str:
    """Break lines wider than `room` inches between phrases or, failing that, between words."""
    if _FORMULA.search(text):
        return text

    def joined(parts: Sequence[str]) -> list[str]:
        lines = [parts[0]]
        for part in parts[1:]:
            longer = f"{lines[-1]} {part}"
            lines[-1:] = [longer] if inches(longer, font) <= room else [lines[-1], part]
        return lines

    phrases = (one for line in text.split("\n") for one in joined(_PHRASE_BREAK.split(line)))
    return "\n".join(line for phrase in phrases for line in joined(phrase.split(" ")))


def fit_texts(rooms: Sequence[tuple[Text, float]], points: int) -> None:
    """Wrap each text to its room, all in the largest type in which each takes at most two lines."""
    originals = [text.get_text() for text, _ in rooms]
    for size in range(points, SMALLEST_POINTS - 1, -1):
        for (text, room), original in zip(rooms, originals, strict=True):
            text.set_fontsize(size)
            text.set_text(wrapped(original, text.get_fontproperties(), room))
        if all(_fits(text, room) for text, room in rooms):
            return


def _fits(text: Text, room: float) -> bool:
    words = text.get_text()
    return words.count("\n") < 2 and inches(words, text.get_fontproperties()) <= room


def separate_x_ticks(panel: Axes) -> None:
    """Where tick labels collide, numbers are thinned out and words are turned upright."""
    low, high = sorted(panel.get_xlim())
    labels = [one for one in panel.get_xticklabels() if low <= one.get_position()[0] <= high]
    boxes = [label.get_window_extent() for label in labels]

    def collide(places: range) -> bool:
        pairs = ((boxes[a], boxes[b]) for a, b in pairwise(places))
        return any(left.padded(0.4 * left.height).overlaps(right) for left, right in pairs)

    if not collide(range(len(labels))):
        return
    texts, ticks = zip(*((one.get_text(), one.get_position()[0]) for one in labels), strict=True)
    if panel.get_xscale() == "linear" and (has_words(texts) or labels[0].get_rotation()):
        for label in labels:
            label.set(rotation=90, horizontalalignment="center")
        return
    zero = ticks.index(0) if 0 in ticks else 0
    choices = (range(zero % step, len(labels), step) for step in range(2, len(labels) + 1))
    kept = next(places for places in choices if not collide(places))
    panel.set_xticks([ticks[place] for place in kept], [texts[place] for place in kept])


def has_words(labels: Sequence[str]) -> bool:
    return any(label[:1].isalpha() for label in labels)
