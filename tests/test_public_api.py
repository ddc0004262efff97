"""What a release offered is still there. Add a file to `tests/api/`; never regenerate one."""

import ast
import inspect
import json
import re
import runpy
from dataclasses import is_dataclass
from itertools import pairwise

import pytest
from support import ROOT

import uqbench

SCRIPT = runpy.run_path(str(ROOT / "scripts/public_api.py"))


@pytest.fixture(params=sorted(ROOT.glob("tests/api/*.json")), ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text())


def test_every_call_that_worked_still_does(released):
    current = SCRIPT["python_names"]()
    assert released["python"].keys() - current.keys() == set()
    for name, was in released["python"].items():
        if was is None:
            continue
        now = {argument: optional for argument, _, optional in current[name]}
        optional = {argument: optional for argument, _, optional in was}
        assert optional.keys() <= now.keys(), name
        assert all(now[argument] for argument in now if optional.get(argument, True)), name
        places = [one[:2] for one in was if one[1].startswith("POSITIONAL")]
        assert [one[:2] for one in current[name][: len(places)]] == places, name


def test_every_command_flag_plug_in_and_setting_is_still_there(released, cli):
    assert set(released["options"]) - set(SCRIPT["options"]()) == set()
    assert set(released["settings"]) - set(SCRIPT["settings"](cli("list").out)) == set()


def public():
    for module in (uqbench, uqbench.attacks, uqbench.metrics, uqbench.plotting):
        yield from (getattr(module, name) for name in module.__all__)


def test_every_public_argument_is_described():
    lacking, functions = [], [value for value in public() if inspect.isfunction(value)]
    for cls in filter(inspect.isclass, public()):
        special = ("__call__",) if is_dataclass(cls) else ("__call__", "__init__")
        members = (getattr(cls, name) for name in vars(cls) if name[0] != "_" or name in special)
        functions += filter(inspect.isroutine, members)
        body = ast.parse(inspect.getsource(cls)).body[0].body if is_dataclass(cls) else []
        for field, following in pairwise([*body, None]):
            if isinstance(field, ast.AnnAssign) and not isinstance(following, ast.Expr):
                lacking += [f"{cls.__name__}.{field.target.id}"] * (field.target.id[0] != "_")
    assert len(functions) > 80
    for function in functions:
        described = re.findall(r"^    \**(\w+): \S", inspect.getdoc(function) or "", re.MULTILINE)
        arguments = inspect.signature(function).parameters.keys() - {"self", *described}
        lacking += [f"{function.__qualname__}({name})" for name in arguments]
    assert lacking == []


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^::: uqbench\.(\w+)", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(uqbench.__all__)
