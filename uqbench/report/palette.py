"""Each method's colour and marker."""

from itertools import count

import matplotlib
import numpy as np
from matplotlib.colors import to_hex

from uqbench.report.labels import PLAIN, Style, method_looks
from uqbench.results.manifest import Manifest

# Like the built-in methods' colours, these stay apart under each kind of colour blindness.
_SPARE = (
    *("#000000", "#88CC66", "#9977FF", "#550066", "#AA5533", "#223344", "#774477"),
    *("#333322", "#6655CC", "#FF8844", "#553399", "#885544", "#9999FF", "#DDAA99"),
)


def method_colors(manifest: Manifest, style: Style = PLAIN) -> dict[str, str]:
    """The colour of each method shown, in order. Hiding a method changes no other's colour."""
    looks = method_looks(manifest)
    plain = [label for label, look in looks.items() if not look.figure_color]
    taken = {look.figure_color for look in looks.values()}
    spare = [color for color in _SPARE if color not in taken]
    if len(spare) < len(plain):
        spare = list(
            map(to_hex, matplotlib.colormaps["turbo"](np.linspace(0.05, 0.95, len(plain))))
        )
    return {
        label: looks[label].figure_color or spare[plain.index(label)]
        for label in style.methods or looks
    }


def method_markers(manifest: Manifest) -> dict[str, str | int]:
    """Each method's declared marker, or its index in the cycle. A built-in's index is fixed."""
    looks = method_looks(manifest)
    fixed = {m: look.marker_place for m, look in looks.items() if look.marker_place is not None}
    free = (place for place in count() if place not in fixed.values())
    return {
        label: look.figure_marker or (fixed[label] if label in fixed else next(free))
        for label, look in looks.items()
    }
