"""Memory stays flat as draws grow, whatever the allocator does with freed activations."""

import platform
import subprocess
import sys

import pytest
from support import ROOT

PROGRAM = """
import psutil, torch
from uqbench import memory
from uqbench.backends.choice import NetworkChoice

memory.keep_freed_memory()
torch.set_num_threads(1)
network = NetworkChoice("resnet-8").build((3, 32, 32), 10, True)
network.shared.sample.rows = x = torch.rand(128, 3, 32, 32)
for draws in (2, 16):
    network(network.initial_weights(draws), x[:1])
    print(psutil.Process().memory_info().rss / 1e6)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="this is how glibc's heap behaves")
def test_measuring_each_draws_statistics_does_not_grow_the_heap():
    command = [sys.executable, "-c", PROGRAM]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    few, many = map(float, output.split())
    assert many - few < 40  # MB; one draw's activations take about 100
