"""Bounds on the settings that multiply a fit's memory."""

from typing import Annotated

from pydantic import Field

Draws = Annotated[int, Field(gt=0, le=10_000)]

FEW_IMAGES = 3500
"""With fewer images than `quick` has, the usual defaults can leave a method at chance accuracy."""
