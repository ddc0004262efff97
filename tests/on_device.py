"""Short fits for the tests in `devices/`."""

import runpy
import sys
from unittest import mock

import torch
from support import ROOT

from uqbench import Rows
from uqbench.model.seeding import isolated
from uqbench.plugins.networks import find_network

PINS = runpy.run_path(str(ROOT / "scripts/pins.py"))
REGISTRY, short, images, toy = (PINS[name] for name in ("REGISTRY", "short", "images", "toy"))


def fit(name, task, device, network=None, **settings):
    return PINS["fit"](name, task, network and find_network(network).choice, device, **settings)


def check_speed_contests(device):
    """At their smallest; returns their names."""
    with mock.patch.object(sys, "path", [*sys.path, str(ROOT / "scripts")]):
        from speed.contests import Sizes, contests
    sizes = Sizes(2, 8, 8, members=2, steps=1, resnet_draws=2, resnet_images=32, batch_sizes=[8])
    names = []
    with isolated(0, device):
        for contest in contests(Rows(torch.rand(32, 1, 28, 28), torch.arange(32) % 10), sizes):
            contest.check({"vmap"} & {*contest.peers})
            names.append(contest.name)
    return names
