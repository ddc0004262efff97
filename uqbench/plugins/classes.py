"""Writes a plug-in file for a class or a network function that has none, as in a notebook.

The file holds a pickled snapshot, which every job loads again, even in this process. Results
therefore do not depend on where or in which order jobs run, and the user's own objects are never
modified.
"""

import atexit
import base64
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from uqbench.errors import InputError, explain
from uqbench.files import write_atomically
from uqbench.plugins.snapshot import code_digest, pickled
from uqbench.plugins.sources import SNAPSHOT_HEADING

_TEMPLATE = '''"""{payload}"""

import base64
import pickle
{imports}
DIGEST = "{digest}"
_original = pickle.loads(base64.b64decode(__doc__))
{ending}
'''
_AS_PLUG_IN = """\
_declared = {k: v for k, v in vars(_original).items() if k[0] != "_" and not callable(v)}
Plugin = type(_original.__name__, (_original,), {**_declared, "__module__": __name__})
Plugin.__qualname__, Plugin.__doc__ = "Plugin", _original.__doc__"""


def file_of(cls: type) -> Path:
    """Write a temporary plug-in file for `cls`, which lasts as long as this process."""
    if not isinstance(vars(cls).get("name"), str):
        raise InputError(f'{cls.__name__} needs a `name = "..."` of its own')
    return _written(cls, "class_{digest}.py", _AS_PLUG_IN)


def network_of(factory: Callable[..., object]) -> str:
    """Write a temporary file for a network function, and return its `FILE.py:function`.

    The file's name is fixed, so that an edited function still counts as the same network.
    """
    return f"{_written(factory, 'n{digest}/notebook.py', 'network = _original')}:network"


def _written(value: Any, name: str, ending: str) -> Path:
    try:
        digest, modules = code_digest(value)
        payload = base64.b64encode(pickled(value)).decode()
    except Exception as error:
        raise InputError(
            f"{getattr(value, '__name__', 'the network')} uses something that cannot be sent to a "
            f"worker ({explain(error)}); define it in a file, and give that file's path"
        ) from error
    imports = "".join(f"import {module}\n" for module in sorted(modules))
    text = _TEMPLATE.format(payload=payload, imports=imports, digest=digest, ending=ending)
    path = _folder() / name.format(digest=digest)
    write_atomically({path: (SNAPSHOT_HEADING + text).encode()})
    return path


@cache
def _folder() -> Path:
    folder = tempfile.mkdtemp(prefix="uqbench-classes-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
