"""Makes a plug-in file of a class or a network's function that has none, as in a notebook.

The file holds it as cloudpickle stores it, so that it travels to workers like any other. The
cache and the revision go by a digest of its code, which is the same in every session.
"""

import atexit
import base64
import dis
import hashlib
import io
import pickle
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from importlib.metadata import packages_distributions
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import cloudpickle
from cloudpickle.cloudpickle import _DYNAMIC_CLASS_TRACKER_BY_CLASS, _DYNAMIC_CLASS_TRACKER_BY_ID
from torch import Tensor

from uqbench.errors import InputError, explain
from uqbench.files import write_atomically
from uqbench.plugins.sources import is_core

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
    """A temporary one, which lasts as long as this process."""
    if not isinstance(vars(cls).get("name"), str):
        raise InputError(f'{cls.__name__} needs a `name = "..."` of its own')
    return _written(cls, "class_{digest}.py", _AS_PLUG_IN)


def network_of(factory: Callable[..., object]) -> str:
    """`FILE.py:function`, likewise. Its file has one name, so that an edit is no other network."""
    return f"{_written(factory, 'n{digest}/notebook.py', 'network = _original')}:network"


def _written(value: Any, name: str, ending: str) -> Path:
    home = getattr(value, "func", value).__module__  # a `partial` has none of its own
    if is_core(home) or home.partition(".")[0] in packages_distributions():
        home = "__main__"  # an installed library goes by reference
    try:
        digest, modules = (digester := _Digester(home)).of(value)
        with _by_value(sys.modules.get(home)):
            payload = base64.b64encode(cloudpickle.dumps(value)).decode()
    except Exception as error:
        raise InputError(
            f"{getattr(value, '__name__', 'the network')} uses something that cannot be sent to a "
            f"worker: {explain(error)}"
        ) from error
    # Or loading it in this process would overwrite the user's own classes with frozen copies.
    for cls in (one for one in digester.found if isinstance(one, type)):
        _DYNAMIC_CLASS_TRACKER_BY_ID.pop(_DYNAMIC_CLASS_TRACKER_BY_CLASS.pop(cls, None), None)
    imports = "".join(f"import {module}\n" for module in sorted(modules))
    text = _TEMPLATE.format(payload=payload, imports=imports, digest=digest, ending=ending)
    if not (path := _folder() / name.format(digest=digest)).exists():
        write_atomically({path: text.encode()})
    return path


@cache
def _folder() -> Path:
    folder = tempfile.mkdtemp(prefix="uqbench-classes-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


@contextmanager
def _by_value(module: ModuleType | None) -> Iterator[None]:
    """Workers may be unable to import the class's module, or may find another version of it."""
    if module is None or module.__name__ in cloudpickle.list_registry_pickle_by_value():
        yield
        return
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)


class _Digester(pickle.Pickler):
    """Pickles what a class does: its code and the values that it names, without file names."""

    def __init__(self, home: str) -> None:
        self._stream = io.BytesIO()
        super().__init__(self._stream)
        self.fast = True  # so that equal strings count alike, whether or not they are one object
        self._home, self.found, self._modules = home, list[Any](), set[str]()

    def of(self, root: object) -> tuple[str, set[str]]:
        """The digest, and the modules that the class imports."""
        self.dump(root)
        for value in self.found:  # which grows meanwhile
            self.dump(_class_parts(value) if isinstance(value, type) else _function_parts(value))
        return hashlib.sha256(self._stream.getvalue()).hexdigest()[:16], self._modules

    def persistent_id(self, value: object) -> object:
        if isinstance(value, ModuleType):
            self._modules.add(value.__name__)
            return value.__name__
        if isinstance(value, Tensor):  # its pickle holds its address
            return pickle.dumps(value.numpy(force=True))
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, MappingProxyType):
            return dict(value)
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names, value.co_exceptiontable
        if not isinstance(value, type | FunctionType):
            return None
        module = value.__module__
        if module not in (self._home, "__main__") and module in sys.modules:
            self._modules.add(module)
            if "<" not in value.__qualname__:
                return f"{module}:{value.__qualname__}"
        if not any(value is known for known in self.found):
            self.found.append(value)
        return next(place for place, known in enumerate(self.found) if value is known)


def _class_parts(cls: type) -> list[object]:
    parts: list[object] = [cls.__name__, cls.__bases__]
    for name, value in sorted(vars(cls).items()):
        if name.startswith("__annotate"):  # from Python 3.14; it holds the whole namespace
            continue
        if isinstance(value, classmethod | staticmethod):
            value = value.__func__
        elif isinstance(value, property | cached_property):
            value = value.fget if isinstance(value, property) else value.func
        if isinstance(value, FunctionType):
            # Those that `dataclass` writes follow from the annotations and the defaults.
            is_written = value.__code__.co_filename == "<string>" and name.startswith("__")
            if not (is_written and "__dataclass_fields__" in vars(cls)) and name != "__repr__":
                parts.append((name, value))
        elif not name.startswith(("__", "_abc_")):
            parts.append((name, value))
    return [*parts, getattr(cls, "__annotations__", {})]


def _function_parts(function: FunctionType) -> list[object]:
    names = sorted(set(_global_names(function.__code__)) & function.__globals__.keys())
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    used = [(name, function.__globals__[name]) for name in names]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, cells, used]


def _global_names(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            yield instruction.argval
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _global_names(inner)
