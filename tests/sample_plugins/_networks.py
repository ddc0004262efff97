"""Networks as users write them."""

from torch import nn


def dense(input_shape, outputs):
    layers = nn.Linear(input_shape[0], 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, outputs)
    return nn.Sequential(*layers)


class Mixed(nn.Module):
    """An activation module, a functional activation, a dropout layer and LayerNorm."""

    def __init__(self, outputs):
        super().__init__()
        self.first = nn.Sequential(nn.Linear(1, 6), nn.LayerNorm(6), nn.ReLU(), nn.Dropout(0.5))
        self.second, self.head = nn.Linear(6, 4), nn.Linear(4, outputs)

    def forward(self, x):
        return self.head(self.second(self.first(x)).tanh())


def convolutional(outputs):
    """A plain stack of layers for 16x16 images, with BatchNorm."""
    return nn.Sequential(
        *(nn.Conv2d(1, 4, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(4, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(54, outputs)),
    )


def pooled(outputs):
    """A plain stack of layers for 16x16 images, with dropout."""
    return nn.Sequential(
        *(nn.Conv2d(1, 4, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Dropout(0.2), nn.Linear(144, outputs)),
    )
