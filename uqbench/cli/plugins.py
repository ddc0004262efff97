"""`uqbench new-method` and `uqbench verify-method`."""

import re
import shlex
from pathlib import Path
from string import Template
from typing import Annotated

from typer import Argument, Exit, Option

from uqbench.cli.options import Plugins, assignments
from uqbench.errors import InputError


def new_method(
    name: Annotated[
        str, Argument(metavar="NAME", help="The new method's name, such as my-method.")
    ],
    folder: Annotated[
        Path, Option("--out", metavar="DIR", help="The folder to write the file into.")
    ] = Path(),
) -> None:
    """Write a short, working method to use as a template."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,79}", name):
        raise InputError(f"{name!r} must start with a letter and hold letters, digits, - and _")
    path = folder / f"{name.replace('-', '_').lower()}.py"
    if path.exists():
        raise InputError(f"{path} already exists")

    from uqbench.files import write_atomically

    template = Template(Path(__file__).with_name("new_method.txt").read_text(encoding="utf-8"))
    cls = re.sub(r"[-_]", "", name.title()).removesuffix("Method") + "Method"
    write_atomically({path: template.substitute(name=name, cls=cls).encode()})
    quoted = shlex.quote(str(path))
    print(f"Wrote {path}. Next:")
    print(f"  uqbench verify-method {quoted}")
    print(f"  uqbench run --plugin {quoted} --methods {name},map")


def verify_method(
    target: Annotated[
        str, Argument(metavar="FILE_OR_NAME", help="A Python file of methods, or a method's name.")
    ],
    settings: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="SETTING=VALUE", help="Change a setting of the method. Repeatable."
        ),
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Check that a method follows the interface, and explain any failures."""
    from uqbench.plugins.registry import Registry
    from uqbench.plugins.verify import verify

    registry, names = Registry(plugins or []), [target]
    if target.endswith(".py"):
        names = [name for name in registry.add_file(Path(target)) if name in registry.methods]
        if not names:
            raise InputError(f"{target} defines no method")
    failed = False
    for name in names:
        values = assignments(item.removeprefix(f"{name}.") for item in settings or [])
        statuses = []
        for one in verify(registry.methods[name].cls, values, registry.method_classes):
            message = f": {one.message}" if one.message else ""
            print(f"{one.status:8}{one.task}, {one.check}{message}", flush=True)
            statuses.append(one.status)
        print(f"{name}: {statuses.count('ok')} checks passed, {statuses.count('failed')} failed")
        failed |= "failed" in statuses or "ok" not in statuses
    if failed:
        raise Exit(1)
