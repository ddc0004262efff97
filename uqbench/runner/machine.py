"""The machine and the software that a run uses."""

import json
import os
import platform
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

import torch

import uqbench
from uqbench.errors import InputError
from uqbench.layout import PLUGIN_FOLDERS
from uqbench.results.manifest import Environment

# The variables by which torch's matrix libraries are held to an instruction set.
_INSTRUCTION_LIMITS = (
    "DNNL_MAX_CPU_ISA",
    "MKL_CBWR",
    "MKL_ENABLE_INSTRUCTIONS",
    "ONEDNN_MAX_CPU_ISA",
)
_MODEL_LIBRARIES = ("timm", "transformers", "peft")
"""The optional libraries that define pretrained networks."""


def available_devices() -> list[str]:
    """The devices of this machine, best first."""
    found = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    return [*(device for device, present in found.items() if present), "cpu"]


def visible_gpus() -> list[str]:
    """The value of CUDA_VISIBLE_DEVICES that holds a worker to each GPU that this process sees."""
    count, listed = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return (
        [name.strip() for name in listed.split(",")][:count]
        if listed
        else [*map(str, range(count))]
    )


def choose_device(asked: str, available: Sequence[str]) -> str:
    if asked not in ("auto", "cpu", "cuda", "mps"):
        raise InputError(
            f"unknown device {asked!r}; give auto, cpu, cuda or mps, and choose among GPUs with "
            "CUDA_VISIBLE_DEVICES"
        )
    if asked != "auto" and asked not in available:
        raise InputError(f"the device {asked} is absent: torch finds only {', '.join(available)}")
    return available[0] if asked == "auto" else asked


def arithmetic(device: str) -> dict[str, str]:
    """What decides this machine's rounding: the instruction set and the libraries."""
    limits = {name: os.environ[name] for name in _INSTRUCTION_LIMITS if name in os.environ}
    instructions = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    return {"device": device, "instructions": instructions, **limits, **_libraries()}


def describe_environment(device: str) -> Environment:
    versions = {"uqbench": uqbench.__version__, "python": platform.python_version()}
    hardware = {"device": device, "cpu": _cpu()}
    if device == "cuda":
        hardware["gpu"] = torch.cuda.get_device_name()
    versions |= _libraries()
    for name in _MODEL_LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = _version(name)
    return Environment(commit=_commit(), versions=versions, hardware=hardware)


def _libraries() -> dict[str, str]:
    names = ("numba", "numpy", "scipy", "pandas", "scikit-learn")
    return {**{name: _version(name) for name in names}, "torch": str(torch.__version__)}


_version = cache(metadata.version)


def _cpu() -> str:
    name = platform.processor() or platform.machine()
    with suppress(OSError):
        if match := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            name = match[1]
    return f"{name} ({platform.system()}, {torch.backends.cpu.get_cpu_capability()})"


@cache
def _commit() -> str | None:
    """The checkout's commit, marked if the code differs from it; else the one pip installed."""
    root = Path(uqbench.__file__).parent.parent

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(root), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    with suppress(OSError, subprocess.CalledProcessError):
        if (root / ".git").exists() and (root / "run_all.py").exists():
            changed = git("status", "--porcelain", "uqbench", *PLUGIN_FOLDERS)
            return git("rev-parse", "HEAD") + ("-modified" if changed else "")
    with suppress(metadata.PackageNotFoundError, KeyError):
        origin = metadata.distribution("uqbench").read_text("direct_url.json") or "{}"
        return str(json.loads(origin)["vcs_info"]["commit_id"])
    return None
