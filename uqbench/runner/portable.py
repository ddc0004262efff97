"""Converts a request to the keys of a config file, with paths relative to that file."""

import os
from collections.abc import Set
from pathlib import Path
from typing import Any

from uqbench.base.profile import OWN_DATA, OWN_OOD
from uqbench.runner.request import OF_DATA, Request, moved_network


def portable(request: Request, keys: Set[str], file: Path) -> dict[str, Any]:
    """The request's values of `keys`, as they should be written in the config file `file`."""

    def relative(path: Path) -> str:
        path, start = path.expanduser().resolve(), file.resolve().parent
        # On Windows, no relative path leads to another drive.
        return (
            Path(os.path.relpath(path, start)) if path.drive == start.drive else path
        ).as_posix()

    fields = request.model_dump(mode="json", exclude_none=True)
    if request.data:  # these follow from other keys
        for key in ("path", *OF_DATA):
            if key == "path" or key in fields:
                fields["settings"][OWN_DATA].pop(key)
    if request.ood:
        fields["settings"].pop(OWN_OOD)
    fields |= {key: relative(Path(fields[key])) for key in ("data", "ood") if key in fields}
    fields["plugins"] = [relative(path) for path in request.plugins]
    if request.network:
        fields["network"] = moved_network(request.network, relative)
    return {key: value for key, value in fields.items() if key in keys}
