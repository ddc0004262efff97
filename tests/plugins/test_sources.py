"""An edit to anything that a plug-in imports, short of an installed release, is noticed."""

import importlib
import sys
from importlib.util import spec_from_file_location
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import both, computed, copy_plugins, edit, manifest, result_files, tiny

from uqbench.plugins.hashes import source_hash
from uqbench.plugins.registry import Registry
from uqbench.plugins.sources import Source

pytestmark = pytest.mark.usefixtures("uncounted")


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """A package in `src/`, under a name that no other test has imported."""
    name = f"lab_{abs(hash(tmp_path))}"
    (folder := tmp_path / "src" / name).mkdir(parents=True)
    (folder / "__init__.py").write_text("from .deep import NOISE\n")
    (folder / "deep.py").write_text("NOISE = 0.1\n")
    monkeypatch.setattr(sys, "path", list(sys.path))
    return folder


def on_the_path(lab, monkeypatch):
    (info := lab.with_suffix(".egg-info")).mkdir()  # as an editable install leaves behind
    (info / "top_level.txt").write_text(lab.name)
    sys.path.append(str(lab.parent))
    return f"from {lab.name} import NOISE"


def through_an_editable_finder(lab, monkeypatch):
    def find_spec(name, path, target=None):
        return spec_from_file_location(name, lab / "__init__.py") if name == lab.name else None

    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, SimpleNamespace(find_spec=find_spec)])
    return f"from {lab.name} import NOISE"


def by_changing_the_path_for_a_moment(lab, monkeypatch):
    change = f"import sys; sys.path.append({str(lab.parent)!r})"
    return f"{change}; from {lab.name} import NOISE; sys.path.pop()"


def as_a_namespace_by_name(lab, monkeypatch):
    (lab / "__init__.py").unlink()
    sys.path.append(str(lab.parent))
    return f"import importlib; NOISE = importlib.import_module('{lab.name}.deep').NOISE"


@pytest.mark.parametrize(
    "reach",
    [
        on_the_path,
        through_an_editable_finder,
        by_changing_the_path_for_a_moment,
        as_a_namespace_by_name,
    ],
)
def test_editing_a_helper_refits(cli, lab, monkeypatch, reach):
    plugins = copy_plugins()
    edit(plugins / "jitter.py", "from ._amount import NOISE", reach(lab, monkeypatch))
    run = tiny(plugins=plugins)
    assert computed(cli(*run)) == both("jitter")
    before, revision = result_files("out"), manifest()["revisions"]["jitter"]
    assert computed(cli(*run)) == []
    edit(lab / "deep.py", "0.1", "5.0")
    assert computed(cli(*run)) == both("jitter")
    assert result_files("out")["metrics.csv"] != before["metrics.csv"]
    assert manifest()["revisions"]["jitter"] != revision


def test_a_helper_edited_after_a_notebook_imported_it_is_loaded_afresh(lab, monkeypatch):
    plugins = copy_plugins()
    edit(plugins / "jitter.py", "from ._amount import NOISE", on_the_path(lab, monkeypatch))
    assert importlib.import_module(lab.name).NOISE == 0.1
    edit(lab / "deep.py", "0.1", "5.0")
    cls = Registry([plugins / "jitter.py"]).methods["jitter"].cls
    assert sys.modules[cls.__module__].NOISE == 5


def test_an_installed_release_counts_by_its_version(cli, lab, monkeypatch):
    (info := lab.with_name("lab-1.0.dist-info")).mkdir()
    (info / "METADATA").write_text("Name: lab\nVersion: 1.0\n")
    (info / "RECORD").write_text(f"{lab.name}/__init__.py,,\n")
    plugins = copy_plugins()
    edit(plugins / "jitter.py", "from ._amount import NOISE", on_the_path(lab, monkeypatch))
    cli(*tiny(plugins=plugins))
    assert lab.name not in Registry([plugins / "jitter.py"]).methods["jitter"].sources
    edit(info / "METADATA", "1.0", "2.0")
    assert computed(cli(*tiny(plugins=plugins))) == both("jitter")


def hash_of(text, **options):
    return source_hash({"module": Source("", text, frozenset())}, **options)


def test_the_hash_is_the_same_on_every_python():
    text = (
        "class A(B):\n  def f(self, *, x=None):\n    return f'{x!r:>{self.n}} é', b'', [], 0, ...\n"
    )
    assert hash_of(text) == "56528caec6f576b5"


def test_only_a_plug_ins_own_looks_are_left_out_of_its_hash():
    text = "class A:\n name = 'a'\n figure_color = 'red'\n def plot(): 1 + 1\n"
    assert hash_of(text) == hash_of(text.replace("red", "blue"))
    assert hash_of(text) != hash_of(text.replace("1 + 1", "1 + 2"))
    assert hash_of(text, drawing=False) == hash_of(text.replace("1 + 1", "1 + 2"), drawing=False)
    helper = "class Policy:\n def claims(self): return 1\n"
    assert hash_of(helper, drawing=False) != hash_of(helper.replace("1", "2"), drawing=False)


def test_a_revision_is_declared_by_the_class_itself():
    Path("mine.py").write_text(
        "from uqbench.methods.map import MAP\n"
        "class A(MAP):\n name = 'a'\n"
        "class B(MAP):\n name = 'b'\n revision = 7\n"
    )
    methods = Registry([Path("mine.py")]).methods
    assert (type(methods["a"].revision), methods["b"].revision) == (str, 7)


def test_a_benchmark_keeps_the_revision_that_release_0_3_0_gave_it():
    Path("mine.py").write_text(
        "import uqbench\nclass B(uqbench.Benchmark):\n name='b'\n"
        " def evaluate(self,m,t,o): return self.config.datasets, m.predict\n"
    )
    assert Registry([Path("mine.py")]).benchmarks["b"].revision == "dc483d51486efaa8"
