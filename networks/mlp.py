"""Dense networks: `linear`, or `mlp-` followed by the widths of the hidden layers."""

import re

revision = 1
NAMES = ("linear", "mlp-100", "mlp-50-50")
DEFAULT_FOR = {"features": "mlp-100"}


def layers(name: str) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    if not re.fullmatch(r"linear|mlp(-[1-9][0-9]{0,11}){1,100}", name):
        return None
    return (), tuple(int(width) for width in name.split("-")[1:])
