"""`report.html`, in a headless browser, and the exported tables."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from PIL import Image
from playwright.sync_api import sync_playwright
from support import describe_benchmarks

import uqbench
from uqbench.report import figures
from uqbench.report.cost_figure import quality_against_cost
from uqbench.report.costs import per_fit
from uqbench.report.headlines import headlines
from uqbench.report.labels import PLAIN
from uqbench.report.table import Entry, Table
from uqbench.results.folder import Folder
from uqbench.results.manifest import Manifest
from uqbench.results.tables import typed

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    settings = {f"{name}.steps": 20 for name in ("map", "bbb", "mc-dropout")}
    settings |= {"toy-regression.draws": 10, "cubic.points": 400}
    methods = ["map", "bbb", "mc-dropout", "hmc"]
    options = {"out": folder / "out", "cache_dir": folder / "cache", "jobs": 1}
    uqbench.compare(methods, ["toy-regression"], seeds=[0, 1, 2], settings=settings, **options)
    return folder / "out"


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
@pytest.mark.parametrize("width", [1280, 375])
def test_the_page_stands_alone_sorts_and_exports(out, width):
    alone = Path(shutil.copy(out / "report.html", "alone.html")).resolve()
    with sync_playwright() as playwright:
        arguments = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=arguments)
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(alone.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 3
        assert all(len(text) > 80 for text in page.locator("figcaption").all_inner_texts())
        assert "Skipped: hmc" in page.inner_text("#problems")
        assert "--seeds 0,1,2" in page.inner_text("#reproduce")

        board = page.locator("#leaderboard-cubic")
        rmse = pd.read_csv(out / "leaderboard.csv").query("metric == 'rmse'")
        for ascending in (True, False):
            board.get_by_role("button", name="RMSE").click()
            expected = rmse.sort_values("mean", ascending=ascending)["method"].tolist()
            assert board.locator("td:first-child").all_inner_texts() == expected
        assert board.locator(".best").count() == 2
        with page.expect_download() as download:
            board.get_by_role("link", name="LaTeX").click()
        exported = (out / "tables/leaderboard-cubic.tex").read_bytes()
        assert download.value.path().read_bytes() == exported
        assert errors == []
        browser.close()


def test_plot_rebuilds_the_same_report_from_the_csv_files(cli, out):
    copy = Path(shutil.copytree(out, "copy"))
    derived = ["report.html", "comparisons.csv", "leaderboard.csv", "tables/costs-cubic.md"]
    for name in derived:
        (copy / name).unlink()
    assert cli("plot", copy).status == 0
    assert [n for n in derived if (copy / n).read_bytes() != (out / n).read_bytes()] == []


def test_exports_escape_their_text():
    row = [Entry("a_b|<i>&"), Entry("99%", 0.99, "best", "98\N{EN DASH}100")]
    table = Table("name", "title", ["method", "accuracy ↑"], [row])
    assert table.markdown().splitlines()[2] == "| a\\_b\\|\\<i\\>\\& | **99% (98\N{EN DASH}100)** |"
    assert r"a\_b$|$$<$i$>$\& & \textbf{99\% (98--100)} \\" in table.latex()
    assert table.latex().isascii()


def test_times_are_the_fastest_seeds_within_each_kind_of_machine(out):
    run = Folder(out).run
    manifest, costs = run.manifest, typed(run.tables["costs"])
    costs["training_seconds"] = costs["seed"].map({0: 4.0, 1: 2.0, 2: 30.0})
    (here,) = manifest.used_environments()
    manifest.environments["other"] = here.model_copy(update={"hardware": {"cpu": "abacus"}})
    for one in manifest.completed:
        if (one.method, one.seed) == ("map", 2):
            one.fit.environment = "other"
    fits = per_fit(costs, manifest)
    times = fits.query("method == 'map'").set_index("machine")["training_seconds"]
    assert times.to_dict() == {here.machine: 2, "abacus": 30}

    columns = list(headlines(typed(run.tables["metrics"]), manifest))
    looks = figures.styled(manifest, PLAIN)
    figure = quality_against_cost(columns, fits, manifest, looks)
    assert [line.get_xdata()[0] for line in figure.axes[0].lines] == [2, 2, 2]
    assert figure.axes[0].get_xlabel() == "training time (s)"

    elsewhere = pd.concat([fits] * 2).assign(dataset="another", machine="abacus")
    figure = quality_against_cost(columns, pd.concat([fits, elsewhere]), manifest, looks)
    assert [line.get_xdata()[0] for line in figure.axes[0].lines] == [2, 2, 2]


def test_cost_is_set_against_the_plain_nll_not_that_under_shift():
    scores = pd.DataFrame(
        {"benchmark": ["calibration", "rotation-shift"], "condition": ["", "angle=60"]}
    ).assign(metric="nll", dataset="digits", eval_dataset="digits", draws=9)
    manifest = Manifest(profile="", budget="", seeds=[])
    describe_benchmarks(manifest, *scores["benchmark"])
    shown = {one.heading: one.headline.against_cost for one in headlines(scores, manifest)}
    assert shown == {"NLL": True, "NLL at 60°": False}


def test_a_run_bootstraps_its_scores_and_marks_the_method_that_trains_on_attacks(cli, monkeypatch):
    texts = {}

    def render(drawing):
        # The first shows none of these methods, and the others need the paper's data.
        if drawing.name.endswith(("turning-mnist-figure-3", "against-paper")):
            assert drawing.draw() is None
            return figures.Picture(drawing, {})
        words = " ".join(text.get_text() for text in drawing.draw().findobj(Text))
        texts[drawing.name] = words.replace("\n", " ")
        return figures.Picture(drawing, {})

    monkeypatch.setattr(figures, "render", render)
    methods = ["deep-ensemble", "plain-ensemble", "map"]
    settings = [f"--set={name}.steps=3" for name in methods]
    settings += [f"--set={name}.members=2" for name in methods[:2]]
    settings += ["--set=fgsm.images=50", "--set=fgsm.epsilons=0.1", "--set=notmnist-cdf.images=50"]
    result = cli("run", f"--methods={','.join(methods)}", *settings, "--out=out", "--jobs=1")
    tables = [path.read_text() for path in Path("out/tables").glob("*.md")]
    assert (len(texts), len(tables)) == (11, 5)
    for text in (result.out, *tables):
        assert "deep-ensemble (adv. training)" in text
        assert "plain-ensemble (trained" not in text
    for text in texts.values():
        assert "Deep Ensemble (adv. training)" in text
        assert "Plain Ensemble (trained" not in text

    leaders = pd.read_csv("out/leaderboard.csv").query("dataset == 'mnist-5k'")
    assert set(leaders["covers"]) == {"test rows"}
    assert set(leaders.query("heading == 'AUROC MI'")["method"]) == set(methods[:2])
    table = Path("out/tables/leaderboard-mnist-5k.md").read_text()
    assert all(words in table for words in ("another seed may differ", "perfectly calibrated"))


def test_the_page_holds_each_figures_own_pixels():
    pixels = np.random.RandomState(0).randint(256, size=(30, 40, 3), dtype=np.uint8)
    (image := Image.fromarray(pixels).quantize()).save(png := io.BytesIO(), "png")
    shown = Image.open(io.BytesIO(figures.Picture(None, {"png": png.getvalue()}).webp()))
    assert shown.convert("RGB").tobytes() == image.convert("RGB").tobytes()
