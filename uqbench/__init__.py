"""A benchmark suite for neural-network uncertainty methods.

The public API is listed in `__init__.pyi`. Names load on first use, so that `uqbench --help` does
not wait for torch.
"""

import lazy_loader

from uqbench import layout

__version__ = "0.4.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

layout.find_plugin_folders()
