"""An offline relative of notMNIST, rendered from the fonts that matplotlib ships."""

import math
from pathlib import Path

import matplotlib
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from uqbench import Dataset, InputError, Rows, Task

# An allow-list: many fonts that matplotlib ships draw symbols, or nothing, at A to J.
FONTS = (
    *(f"DejaVuSans{style}" for style in ("", "-Bold", "-Oblique", "-BoldOblique")),
    *(f"DejaVuSansMono{style}" for style in ("", "-Bold", "-Oblique", "-BoldOblique")),
    *(f"DejaVuSerif{style}" for style in ("", "-Bold", "-Italic", "-BoldItalic")),
    *(f"STIXGeneral{style}" for style in ("", "Bol", "Italic", "BolIta")),
    *("cmb10", "cmmi10", "cmr10", "cmss10", "cmtt10"),
)
COUNT = 1000


class FontLetters(Dataset):
    """1,000 rendered letters, A to J, varied in font, size and slant. For scoring only."""

    name = "font-letters"
    display_name = "font letters"
    revision = 1

    def load(self, folder: Path, split: int) -> Task:
        fonts = [_font(name) for name in FONTS]
        random = np.random.RandomState(0)
        labels = random.permutation(np.arange(COUNT) % 10)
        images = [
            _render(
                "ABCDEFGHIJ"[label],
                fonts[random.randint(len(fonts))],
                size=random.randint(24, 29),
                slant=random.uniform(-12, 12),
            )
            for label in labels
        ]
        return Task(
            test=Rows(torch.stack(images), torch.tensor(labels)),
            classes=10,
            recipe=f"font-letters 1: {COUNT} from {len(FONTS)} fonts",  # pixels vary with FreeType
        )


def _font(name: str) -> ImageFont.FreeTypeFont:
    path = Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf")
    if not path.is_file():
        raise InputError(f"{path} is missing; install matplotlib from PyPI, which ships it")
    return ImageFont.truetype(path, 56)


def _render(letter: str, font: ImageFont.FreeTypeFont, size: int, slant: float) -> torch.Tensor:
    """Render a centred, light-on-dark letter whose longer side is `size` pixels, as in notMNIST."""
    canvas = Image.new("L", (112, 112))
    ImageDraw.Draw(canvas).text((56, 56), letter, fill=255, font=font, anchor="mm")
    shear = math.tan(math.radians(slant))
    matrix = (1, shear, -56 * shear, 0, 1, 0)
    canvas = canvas.transform(
        canvas.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR
    )
    glyph = canvas.crop(canvas.getbbox())
    width, height = (max(round(side * size / max(glyph.size)), 1) for side in glyph.size)
    frame = Image.new("L", (28, 28))
    glyph = glyph.resize((width, height), Image.Resampling.LANCZOS)
    frame.paste(glyph, ((28 - width) // 2, (28 - height) // 2))
    return torch.tensor(np.array(frame))[None]
