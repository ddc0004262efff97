"""A user's class is computed afresh in each run, unless it declares the files that it reads."""

from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from support import both, computed, copy_plugins, edit, result_files, tiny

from uqbench.runner import schedule

pytestmark = pytest.mark.usefixtures("uncounted")
WAYS_TO_READ = {
    "safetensors": 'float(safetensors.torch.load_file("levels/a.safetensors")["level"])',
    "memmap": 'float(numpy.memmap("levels/a.bin", "float32", "r")[0])',
    "glob": 'float(open(max(glob.glob("levels/*.txt"))).read())',
    "variable": 'float(os.environ["LE" + "VEL"])',
}


@pytest.fixture
def plugins():
    """The sample plug-ins, with a method that declares nothing."""
    edit((folder := copy_plugins()) / "jitter.py", "    depends_on = ()\n", "")
    return folder


def set_level(level, monkeypatch):
    Path("levels").mkdir(exist_ok=True)
    save_file({"level": torch.tensor(float(level))}, "levels/a.safetensors")
    np.float32([level]).tofile("levels/a.bin")
    Path(f"levels/{level}.txt").write_text(str(level))
    monkeypatch.setenv("LEVEL", str(level))


def read_on_import(plugins, how):
    reading = f"import glob, os, numpy, safetensors.torch\nNOISE = {WAYS_TO_READ[how]}"
    edit(plugins / "_amount.py", "NOISE = 0.1", reading)


def declare(plugins, depends_on):
    name = '    name = "jitter"\n'
    edit(plugins / "jitter.py", name, f"{name}    depends_on = {depends_on!r}\n")


def metrics():
    return result_files("out")["metrics.csv"]


@pytest.mark.parametrize("how", WAYS_TO_READ)
def test_whatever_an_undeclared_class_reads_is_read_again(cli, plugins, how, monkeypatch):
    read_on_import(plugins, how)
    numbers = set()
    for level in (1, 5):
        set_level(level, monkeypatch)
        assert computed(cli(*tiny(plugins=plugins))) == both("jitter")
        numbers.add(metrics())
    assert len(numbers) == 2


def test_one_line_names_what_is_refitted_and_built_ins_are_reused(cli, plugins):
    run = tiny("jitter,pupil,map", "--set=map.steps=2", plugins=plugins)
    cli(*run)
    result = cli(*run)
    assert computed(result) == sorted(both("jitter") + both("pupil"))
    (line,) = (line for line in result.err.splitlines() if "depends_on" in line)
    assert line.startswith("computing jitter afresh")
    assert "jitter" not in cli("cache").out


def test_an_undeclared_benchmark_scores_afresh_on_stored_fits(cli):
    edit((plugins := copy_plugins()) / "blobs.py", "    depends_on = ()\n", "")
    cli(*tiny(plugins=plugins))
    assert computed(cli(*tiny(plugins=plugins))) == [("hits: jitter", "0")]


def test_a_subclass_does_not_inherit_the_declaration(cli):
    plugins = copy_plugins()
    (plugins / "heir.py").write_text(
        "from .jitter import Jitter\nclass Heir(Jitter):\n    name = 'heir'\n"
    )
    cli(*tiny("heir", plugins=plugins))
    assert computed(cli(*tiny("heir", plugins=plugins))) == both("heir")


@pytest.mark.parametrize(
    ("how", "declared"),
    [("memmap", ["levels/a.bin"]), ("glob", ["levels/*.txt"]), ("safetensors", "levels")],
)
def test_declared_files_count_by_their_contents(cli, plugins, how, declared, monkeypatch):
    read_on_import(plugins, how)
    declare(plugins, declared)
    numbers = []
    for level, jobs in ((1, both("jitter")), (1, []), (5, both("jitter"))):
        set_level(level, monkeypatch)
        assert computed(cli(*tiny(plugins=plugins))) == jobs
        numbers.append(metrics())
    assert numbers[0] == numbers[1] != numbers[2]


def test_a_declared_file_that_is_absent_is_refused(cli, plugins):
    declare(plugins, ["levles/*.txt"])
    assert cli(*tiny(plugins=plugins)).refused("jitter depends on", "levles")


def test_a_constant_with_the_name_of_a_figure_counts(cli):
    blobs = (plugins := copy_plugins()) / "blobs.py"
    edit(blobs, '    name = "hits"\n', '    name = "hits"\n    plot_rows = 5\n')
    edit(blobs, "result.mean[:5, 0]", "result.mean[: self.plot_rows, 0]")
    cli(*tiny(plugins=plugins))
    edit(blobs, "plot_rows = 5", "plot_rows = 7")
    cli(*tiny(plugins=plugins))
    assert result_files("out")["hits.csv"].count(b"jitter") == 7


def test_swapping_the_contents_of_two_helpers_counts(cli):
    plugins, numbers = copy_plugins(), set()
    edit(plugins / "jitter.py", "import uqbench\n", "import uqbench\nfrom . import _spare\n")
    for used, spare in ((0.1, 5), (5, 0.1)):
        (plugins / "_amount.py").write_text(f"NOISE = {used}\n")
        (plugins / "_spare.py").write_text(f"NOISE = {spare}\n")
        cli(*tiny(plugins=plugins))
        numbers.add(metrics())
    assert len(numbers) == 2


def test_a_network_counts_by_a_tensor_that_it_keeps_as_a_plain_attribute(cli):
    Path("net.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def __init__(self):\n"
        "        super().__init__(2, 2)\n"
        "        self.offset = torch.load('offset.pt')\n"
        "    def forward(self, x):\n"
        "        return super().forward(x + self.offset)\n"
    )
    for offset, jobs in ((0.0, both("jitter")), (0.0, []), (2.0, both("jitter"))):
        torch.save(torch.tensor(offset), "offset.pt")
        assert computed(cli(*tiny("jitter", "--network=net.py:Net"))) == jobs


def interrupt_first_score(monkeypatch):
    start = schedule.Schedule._start

    def interrupting(self, job):
        if job.kind == "scores":
            monkeypatch.undo()
            raise KeyboardInterrupt
        return start(self, job)

    monkeypatch.setattr(schedule.Schedule, "_start", interrupting)


def test_an_interrupted_run_continues_once_and_says_so(cli, plugins):
    interrupt_first_score(pytest.MonkeyPatch())
    assert cli(*tiny(plugins=plugins)).status == 130
    result = cli(*tiny(plugins=plugins))
    assert computed(result) == [("hits: jitter", "0")]
    assert "continuing the interrupted jobs of jitter" in result.err
    assert computed(cli(*tiny(plugins=plugins))) == both("jitter")


def test_another_request_takes_nothing_from_an_interrupted_run(cli, plugins):
    interrupt_first_score(pytest.MonkeyPatch())
    cli(*tiny(plugins=plugins))
    result = cli(*tiny("jitter", "--set=hits.draws=6", plugins=plugins))
    assert computed(result) == both("jitter")


def test_a_plug_in_may_open_files_that_only_look_like_byte_code(cli, plugins):
    Path("__pycache__").mkdir()
    Path("__pycache__/kernel.run-12.py311.nbi").write_text("0.1")
    reading = "NOISE = float(open('__pycache__/kernel.run-12.py311.nbi').read())"
    edit(plugins / "_amount.py", "NOISE = 0.1", reading)
    assert cli(*tiny(plugins=plugins)).status == 0


def test_a_data_sets_own_augment_reaches_workers_and_counts_by_its_effect(cli):
    plugins = copy_plugins()
    transform = "augment=lambda x: x + float(open('size.txt').read()) * torch.randn_like(x)"
    edit(plugins / "blobs.py", 'network="mlp-8"', f'network="mlp-8", {transform}')
    for size, jobs, where in (
        ("1", both("jitter"), 2),
        ("1", [], 1),
        ("1.0001", both("jitter"), 1),
    ):
        Path("size.txt").write_text(size)
        assert computed(cli(*tiny(plugins=plugins, jobs=where))) == jobs


def test_results_from_other_contents_of_a_declared_file_are_kept_apart(cli, plugins, monkeypatch):
    declare(plugins, ["levels/a.bin"])
    set_level(1, monkeypatch)
    assert cli(*tiny(plugins=plugins), "--seeds=0").status == 0
    set_level(5, monkeypatch)
    assert cli(*tiny(plugins=plugins), "--seeds=1").refused("jitter.revision")
