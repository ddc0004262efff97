"""Bounds on the settings that multiply a fit's memory."""

from typing import Annotated

from pydantic import Field

Draws = Annotated[int, Field(gt=0, le=10_000)]

FEW_IMAGES = 3500
"""With fewer than `quick` has, the defaults that suit it can leave a method guessing."""
