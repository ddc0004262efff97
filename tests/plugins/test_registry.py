import pickle
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest
from support import ROOT, copy_plugins, edit, manifest, tiny

from uqbench.plugins.registry import Registry
from uqbench.runner.cache import Cache
from uqbench.runner.local import Processes
from uqbench.runner.plan import Planner
from uqbench.runner.request import Request
from uqbench.runner.run_cache import RunCache
from uqbench.runner.schedule import Schedule
from uqbench.runner.work import Failed, execute


def test_a_file_dropped_into_a_checkouts_methods_folder_runs_by_default(cli):
    for name in ("uqbench", "methods", "benchmarks", "datasets", "networks"):
        shutil.copytree(ROOT / name, name)
    shutil.copy(ROOT / "run_all.py", ".")
    cli("new-method", "dropped-in", "--out=methods")
    command = [sys.executable, "run_all.py", "--dry-run", "--benchmarks=toy-regression"]
    out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "toy-regression: dropped-in on cubic" in out
    assert "fidelity-ensemble" not in out


def test_entry_points_are_found_and_a_broken_one_is_passed_over(cli, monkeypatch):
    cli("new-method", "shipped", "--out=site/their_package")
    Path("site/their_package/__init__.py").write_text("from .shipped import ShippedMethod\n")
    (info := Path("site/theirs-1.0.dist-info")).mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: theirs\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[uqbench.plugins]\na = their_package\nb = absent\n")
    monkeypatch.syspath_prepend(Path("site").resolve())
    result = cli(*tiny("shipped", "--set=shipped.steps=5"))
    assert result.status == 0
    assert "ignoring the entry point b" in result.err
    assert set(pd.read_csv("out/metrics.csv")["method"]) == {"shipped"}


@pytest.fixture
def work():
    """The first job of a plug-in whose files, with a plainly imported helper, are gone."""
    plugins = copy_plugins()
    edit(plugins / "jitter.py", "from ._amount import", "from _amount import")
    request = Request(methods=["jitter"], benchmarks=["hits"])
    registry = Registry([plugins / "jitter.py", plugins / "blobs.py"])
    plan = Planner(request, registry, "cpu").plan()
    shutil.rmtree(plugins)
    jobs = plan.cells.values()
    schedule = Schedule(jobs, RunCache(Cache(Path("cache")), jobs, fresh=False), registry.session)
    return schedule._start(next(iter(schedule.pending.values())))


def test_a_job_carries_its_plug_in_to_a_process_that_lacks_the_files(work):
    script = (
        "import pickle, sys; from uqbench.runner.work import execute;"
        "result = execute(pickle.load(sys.stdin.buffer), lambda event: None);"
        "print(type(result).__name__, getattr(result, 'details', ''))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(work), capture_output=True
    )
    assert done.stdout.strip() == b"Done", done


def test_after_a_failure_on_a_device_the_next_job_gets_a_new_worker(work):
    events, executor = [], Processes(1)
    with closing(executor):
        executor.submit("a", replace(work, call=replace(work.call, device="no such device")))
        while not events:
            executor.wait(lambda _, event: events.append(event))
        assert isinstance(events[0], Failed)
        assert not executor._workers


def test_a_worker_with_other_software_refuses_the_job(work):
    assert "the client has torch 0.1" in execute(replace(work, software="torch 0.1"), print).reason


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("def broken(:", ["SyntaxError", "line 1"]),
        ("\nimport absent_library", ["absent_library", "line 2"]),
        ("x = 1", ["defines no plug-in"]),
        ("import uqbench\nclass A(uqbench.Dataset):\n name = 'a'", ["must define load"]),
        ("import uqbench\nclass A(uqbench.Dataset):\n name = '../a'", ["must start with"]),
        (
            "import uqbench\nclass A(uqbench.Dataset):\n name = 'a'\n load = 1\n"
            "class B(uqbench.Benchmark):\n name = 'a'\n evaluate = defaults = 1",
            ["already a data set"],
        ),
    ],
)
def test_a_bad_plug_in_is_refused_with_its_cause(cli, text, words):
    Path("bad.py").write_text(text)
    assert cli("list", "--plugin=bad.py").refused("bad.py", *words)


def test_an_edited_plug_in_is_loaded_afresh_and_the_built_ins_are_not():
    files = [(plugins := copy_plugins()) / "jitter.py"]
    before = Registry(files).methods
    edit(plugins / "_amount.py", "0.1", "0.2")
    after = Registry(files).methods
    assert sys.modules[after["jitter"].cls.__module__].NOISE == 0.2
    assert after["bbb"].cls is before["bbb"].cls


def test_a_metric_without_a_direction_fails_with_advice(cli):
    edit((plugins := copy_plugins()) / "blobs.py", 'Score("nll"', 'Score("mine"')
    assert "declare which way 'mine' is better" in cli(*tiny(plugins=plugins)).out
    record = 'metric_records = {"mine": __import__("uqbench").Metric("lower")}'
    edit(plugins / "blobs.py", 'name = "hits"', f'name = "hits"\n    {record}')
    assert cli(*tiny(plugins=plugins)).status == 0


def test_the_wheel_has_one_top_level_name_and_runs_outside_the_checkout():
    wanted = (
        "uqbench",
        "methods",
        "benchmarks",
        "datasets",
        "networks",
        "pyproject.toml",
        "README.md",
        "LICENSE",
    )
    shutil.copytree(
        ROOT, "source", ignore=lambda at, names: {*names} - {*wanted} if Path(at) == ROOT else ()
    )
    shutil.copytree(ROOT / "results/published/paper", "source/results/published/paper")
    build = "from setuptools.build_meta import build_wheel; build_wheel('../wheel')"
    subprocess.run([sys.executable, "-c", build], cwd="source", capture_output=True, check=True)
    shutil.unpack_archive(next(Path("wheel").glob("*.whl")), "site", "zip")
    shutil.rmtree("source")
    assert [p.name for p in Path("site").iterdir() if p.suffix != ".dist-info"] == ["uqbench"]
    assert Path("site/uqbench/cli/new_method.txt").is_file()
    assert Path("site/uqbench/runner/published_costs.csv").is_file()
    script = (
        "import sys; sys.path.insert(0, 'site'); "
        "import uqbench.methods.map as m; print(m.__file__);"
        "import uqbench; print(uqbench.table('published:paper', columns=['NLL']));"
        "from uqbench.cli import main;"
        "main('run --methods map --benchmarks toy-regression --jobs 1 --set map.steps=5'.split())"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "site" in Path(done.stdout.splitlines()[0]).parts
    assert "| MNF |" in done.stdout
    assert Path("results/quick/figures/toy-regression.pdf").is_file()


def test_a_checkout_offers_only_the_plug_in_folders():
    found = [name for name in ("methods", "tests", "uqbench") if find_spec(f"uqbench.{name}")]
    assert found == ["methods"]


def test_a_users_name_takes_the_place_of_a_built_in(cli):
    assert cli("new-method", "sngp").status == 0
    Path("run.toml").write_text('plugins = ["sngp.py"]\nlabels.knn = "jitter"')
    assert cli(*tiny("sngp,knn", "--config=run.toml", "--set=sngp.steps=2")).status == 0
    methods = manifest()["methods"]
    assert ("noise" in methods["sngp"]["settings"]["blobs"], methods["knn"]["method"]) == (
        True,
        "jitter",
    )
