"""Bounds on the settings that multiply a fit's memory."""

from typing import Annotated

from pydantic import Field

Draws = Annotated[int, Field(gt=0, le=10_000)]
