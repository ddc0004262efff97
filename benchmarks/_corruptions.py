"""Six ways to corrupt images, each at five strengths. They are not the files of CIFAR-10-C."""

import torch
from torch import Tensor

STRENGTHS = {
    "noise": (0.04, 0.08, 0.12, 0.18, 0.26),  # standard deviation
    "blur": (0.5, 0.75, 1.0, 1.5, 2.0),  # standard deviation, in 32nds of the shorter side
    "contrast": (0.7, 0.5, 0.35, 0.2, 0.1),  # the factor
    "brightness": (1.3, 1.6, 2.0, 2.6, 3.5),  # the factor
    "pixelate": (0.8, 0.6, 0.45, 0.33, 0.25),  # fraction of the resolution that remains
    "posterize": (5, 4, 3, 2, 1),  # bits that remain
}


def corrupt(images: Tensor, corruption: str, strength: int) -> Tensor:
    """Corrupt `images` [n, channels, height, width] in 0..1, identically on every call."""
    from torchvision.transforms.v2 import InterpolationMode, functional  # late: it takes a second

    x, (_, channels, height, width) = images.cpu(), images.shape
    if channels not in (1, 3):
        x = x.flatten(0, 1)[:, None]
    amount = STRENGTHS[corruption][strength - 1]
    with torch.device("cpu"), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(strength)
        match corruption:
            case "noise":
                x = functional.gaussian_noise(x, sigma=amount)
            case "blur":
                sigma = amount * min(height, width) / 32
                reach = min(round(3 * sigma), height - 1, width - 1)
                x = functional.gaussian_blur(x, [2 * reach + 1] * 2, [sigma] * 2)
            case "contrast":
                x = functional.adjust_contrast(x, amount)
            case "brightness":
                x = functional.adjust_brightness(x, amount)
            case "pixelate":
                x = functional.resize(x, [max(round(amount * side), 1) for side in (height, width)])
                x = functional.resize(x, [height, width], InterpolationMode.NEAREST_EXACT)
            case "posterize":
                x = functional.posterize(x, int(amount))
    return x.clamp(0, 1).reshape(images.shape).to(images.device)


def corrupt_in_turn(images: Tensor, strength: int) -> Tensor:
    """Corrupt each image once, cycling through the corruptions from one image to the next."""
    corrupted, count = images.clone(), len(STRENGTHS)
    for first, corruption in enumerate(list(STRENGTHS)[: len(images)]):
        corrupted[first::count] = corrupt(images[first::count], corruption, strength)
    return corrupted
