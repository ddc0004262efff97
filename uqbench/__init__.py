"""A benchmark suite for neural-network uncertainty methods.

The public API is listed in `__init__.pyi`. Names load on first use, so that `uqbench --help` does
not wait for torch.
"""

from pathlib import Path

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# In a checkout, the folders of the built-in plug-ins lie beside this package rather than in it.
_root = Path(__file__).resolve().parent.parent
if (_root / "run_all.py").is_file() and (_root / "methods").is_dir():
    __path__.append(str(_root))
