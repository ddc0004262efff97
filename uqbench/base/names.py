"""The names of plug-ins, labels and tables."""

import re

from uqbench.errors import InputError

# Names become file names and spreadsheet cells, so they can be neither paths nor formulas.
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.+-]{0,79}$"


def check_name(name: object, what: str, error: type[Exception] = InputError) -> None:
    if not isinstance(name, str) or not re.fullmatch(NAME_PATTERN, name):
        raise error(
            f"{what}, {name!r}, must start with a letter or digit and hold up to 80 letters, "
            "digits and the characters - _ . +"
        )
