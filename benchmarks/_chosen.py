"""Formats the settings that a fit selected on validation rows."""

from collections.abc import Mapping


def as_cell(chosen: Mapping[str, object]) -> str:
    """The settings as one CSV cell, such as `prior_std=0.2;steps=300`."""
    return ";".join(f"{name}={value}" for name, value in chosen.items())
