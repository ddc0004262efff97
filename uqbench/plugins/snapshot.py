"""Pickles a user's class or function, together with all the user code and values that it uses.

Installed libraries are pickled by reference. Everything else is pickled by value, in its current
state.
"""

import abc
import dis
import enum
import functools
import hashlib
import importlib
import inspect
import io
import pickle
import sys
import types
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import cloudpickle
from torch import Tensor

from uqbench.plugins.libraries import is_known, unreleased_places

_MEMOIZED = type(functools.cache(len))
_METHODS = FunctionType, property, classmethod, staticmethod
_MADE_WITH_THE_CLASS = ("__module__", "__slots__", "__orig_bases__")


def pickled(value: object) -> bytes:
    with ExitStack() as registrations:
        _Pickler(stream := io.BytesIO(), registrations).dump(value)
    return stream.getvalue()


def code_digest(value: object) -> tuple[str, set[str]]:
    """A digest that is the same in every session, and the modules that `value` must import."""
    return _Digester().of(value)


class Snapshot:
    """A user's function that pickles anywhere, and loads itself when it is first called."""

    def __init__(self, payload: bytes, digest: str) -> None:
        self.payload, self.digest = payload, digest

    def __reduce__(self) -> tuple[object, ...]:
        """A copy starts again from the payload."""
        return Snapshot, (self.payload, self.digest)

    @cached_property
    def _function(self) -> Any:
        return pickle.loads(self.payload)

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)


def _is_users(module: str | None) -> bool:
    """Whether the module is the main program, or Python code outside the installed libraries."""
    if module == "__main__" or module not in sys.modules:
        return True
    top, attributes = module.partition(".")[0], vars(sys.modules[module])
    if is_known(top):
        return False
    place = attributes.get("__file__") or next(iter(attributes.get("__path__", ())), None)
    if not place:  # a module created at run time, unless it is part of an extension
        return module == top and attributes.get("__spec__") is None
    is_installed = {"site-packages", "dist-packages"} & {*Path(place).parts}
    return Path(place).suffix in (".py", "") and not is_installed


def _by_value(value: Any) -> bool:
    """Whether a class or a function must be pickled by value."""
    return _is_users(value.__module__) or "<" in value.__qualname__


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO, registrations: ExitStack) -> None:
        super().__init__(stream)
        self._registrations = registrations

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _MEMOIZED) and _by_value(value):  # pickled without its cached results
            return _memoized, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, cached_property):  # before Python 3.12 it holds a lock
            return cached_property, (value.func,), {"attrname": value.attrname}
        if isinstance(value, ModuleType) and value.__name__ != "__main__":
            if _is_users(value.__name__):  # its attributes may refer back to it, so they come later
                return ModuleType, (value.__name__,), _attributes(value), None, None, _fill
            return importlib.import_module, (value.__name__,)
        if isinstance(value, type | FunctionType):
            if not _by_value(value):
                return super().reducer_override(value)
            self._register(value.__module__)
            if isinstance(value, type):
                return _reduced_class(value)
        return super().reducer_override(value)

    def _register(self, name: str) -> None:
        module, registered = sys.modules.get(name), cloudpickle.list_registry_pickle_by_value()
        if module and name not in registered and _is_users(name):
            cloudpickle.register_pickle_by_value(module)
            self._registrations.callback(cloudpickle.unregister_pickle_by_value, module)


def _reduced_class(cls: type) -> tuple[object, ...]:
    """Reduce a class. cloudpickle's own reduction, loaded here, would overwrite the original."""
    first = {name: vars(cls)[name] for name in _MADE_WITH_THE_CLASS if name in vars(cls)}
    rest = {
        name: value
        for name, value in vars(cls).items()
        if name not in first and not name.startswith(("_abc_", "__annotat", "__abstract"))
        if not inspect.ismemberdescriptor(value) and not inspect.isgetsetdescriptor(value)
    }
    if issubclass(cls, enum.Enum):  # its metaclass makes all but its methods from its members
        first |= {name: member.value for name, member in cls.__members__.items()}
        first |= {"__init__": rest["__init__"]} if "__init__" in rest else {}
        rest = {k: v for k, v in rest.items() if isinstance(v, _METHODS) and k not in first}
    rest["__annotations__"] = inspect.get_annotations(cls)
    with suppress(NameError):  # a worker cannot evaluate annotations in the notebook's namespace
        rest["__annotations__"] = inspect.get_annotations(cls, eval_str=True)
    return _empty_class, (type(cls), cls.__name__, cls.__bases__, first), rest, None, None, _fill


def _empty_class(kind: type, name: str, bases: tuple[type, ...], first: dict[str, Any]) -> type:
    def fill_body(body: dict[str, Any]) -> None:
        for key, value in first.items():  # one by one, as an enum's namespace needs them
            body[key] = value

    return types.new_class(name, bases, {"metaclass": kind}, fill_body)


def _fill(owner: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(owner, name, value)
    abc.update_abstractmethods(owner)


def _memoized(function: Callable[..., Any], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(parameters["maxsize"], parameters["typed"])(function)


def _attributes(module: ModuleType) -> dict[str, Any]:
    kept = ("__file__", "__getattr__")
    return {k: v for k, v in vars(module).items() if k in kept or not k.startswith("__")}


class _Digester(pickle.Pickler):
    """Hashes a class's behaviour: its bytecode and the values that it uses, without file names."""

    def __init__(self) -> None:
        self._stream = io.BytesIO()
        super().__init__(self._stream)
        self.fast = True  # so that equal strings count alike, whether or not they are one object
        self._found, self._modules = list[Any](), set[str]()

    def of(self, root: object) -> tuple[str, set[str]]:
        self.dump(root)
        for value in self._found:  # which grows meanwhile
            self.dump(_parts(value))
            if isinstance(value, FunctionType):  # these travel as source, as a plug-in's helpers do
                imported = _names(value.__code__, "IMPORT_NAME")
                self._modules |= {
                    name for name in imported if name and unreleased_places(name.split(".")[0])
                }
        return hashlib.sha256(self._stream.getvalue()).hexdigest()[:16], self._modules

    def persistent_id(self, value: object) -> object:
        if isinstance(value, ModuleType):
            if value.__name__ != "__main__" and _is_users(value.__name__):
                return self._place(value)
            self._modules.add(value.__name__)
            return value.__name__
        if isinstance(value, _MEMOIZED) and _by_value(value):
            return self._place(value.__wrapped__)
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
        if not _is_users(value.__module__):
            self._modules.add(value.__module__)
        return (
            self._place(value) if _by_value(value) else f"{value.__module__}:{value.__qualname__}"
        )

    def _place(self, value: object) -> int:
        if not any(value is known for known in self._found):
            self._found.append(value)
        return next(place for place, known in enumerate(self._found) if value is known)


def _parts(value: Any) -> object:
    if isinstance(value, ModuleType):
        return sorted(_attributes(value).items())
    return _class_parts(value) if isinstance(value, type) else _function_parts(value)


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
            # Methods that `dataclass` generates follow from the annotations and the defaults.
            is_written = value.__code__.co_filename == "<string>" and name.startswith("__")
            if not (is_written and "__dataclass_fields__" in vars(cls)) and name != "__repr__":
                parts.append((name, value))
        elif not name.startswith(("__", "_abc_")):
            parts.append((name, value))
    return [*parts, getattr(cls, "__annotations__", {})]


def _function_parts(function: FunctionType) -> list[object]:
    names = sorted(set(_names(function.__code__, "LOAD_GLOBAL")) & function.__globals__.keys())
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    used = [(name, function.__globals__[name]) for name in names]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, cells, used]


def _names(code: CodeType, operation: str) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname == operation:
            yield instruction.argval
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner, operation)
