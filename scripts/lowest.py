"""Print each of uqbench's requirements at its lower bound, as constraints for pip."""

import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for requirement in (
        *project["dependencies"],
        *extras["dask"],
        *extras["text"],
        *extras["timm"],
    ):
        name, bound = requirement.split(">=")
        print(f"{name.partition('[')[0]}=={bound}")
