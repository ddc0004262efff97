import gzip
import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pooch
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from uqbench import InputError, RemoteFile, Rows, Task
from uqbench.datasets import cubic, fashion_mnist, font_letters, mnist, mnist_5k, notmnist
from uqbench.runner.datasets import check_task

CONTENT = bytes(range(256)) * 40
PACKED = gzip.compress(CONTENT)
FOLDER = Path("data")


class Mirrors(BaseHTTPRequestHandler):
    def do_GET(self):
        kind = self.path.split("/")[1]
        kind = next(self.flaky) if kind == "flaky" else kind
        body = {"good": PACKED, "html": b"<html>Sign in</html>"}.get(kind, PACKED[:100])
        self.send_response(403 if kind == "forbidden" else 200)
        self.send_header("Content-Length", str(len(PACKED) if kind == "half" else len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda _: None))
    monkeypatch.setattr(Mirrors, "flaky", iter(["half", "good"]), raising=False)
    with HTTPServer(("127.0.0.1", 0), Mirrors) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


def remote(*urls):
    checksums = (hashlib.sha256(data).hexdigest() for data in (PACKED, CONTENT))
    return RemoteFile("set/file.gz", urls, *checksums)


def test_bad_mirrors_are_passed_over_and_the_file_is_kept(server):
    file = remote(*(f"{server}/{kind}" for kind in ("forbidden", "html", "half", "good")))
    assert file.read(FOLDER) == CONTENT
    assert remote(f"{server}/forbidden").read(FOLDER) == CONTENT
    (FOLDER / "any").touch()
    assert (FOLDER / "set/file.gz").stat().st_mode == (FOLDER / "any").stat().st_mode


def test_a_download_that_drops_is_tried_again_and_shows_progress(server, capsys):
    assert remote(f"{server}/flaky").read(FOLDER) == CONTENT
    assert "100%" in capsys.readouterr().err


def test_a_bad_address_is_not_reported_as_a_wrong_checksum():
    with pytest.raises(InputError, match="InvalidURL"):
        remote("http://").read(FOLDER)


@pytest.mark.parametrize("kind", ["forbidden", "html", "half"])
def test_a_failed_download_names_the_file_and_leaves_nothing(server, kind):
    with pytest.raises(InputError, match=rf"file\.gz is missing.*/{kind}.*--data-dir"):
        remote(f"{server}/{kind}").read(FOLDER)
    assert not list(FOLDER.glob("set/*"))


@given(st.integers(0, len(PACKED) - 1), st.booleans())
def test_a_damaged_file_is_refused_and_left_alone(tmp_path_factory, place, truncate):
    path = tmp_path_factory.mktemp("data") / "set" / "file.gz"
    path.parent.mkdir()
    tail = b"" if truncate else bytes([PACKED[place] ^ 1]) + bytes(len(PACKED) - place - 1)
    path.write_bytes(damaged := PACKED[:place] + tail)
    with pytest.raises(InputError, match=r"file\.gz is truncated or altered"):
        remote("a mirror").read(path.parent.parent)
    assert path.read_bytes() == damaged


def test_torchvisions_unpacked_file_serves_and_nothing_is_written():
    (FOLDER / "set").mkdir(parents=True)
    (FOLDER / "set" / "file").write_bytes(CONTENT)
    assert remote().read(FOLDER) == CONTENT
    assert list(FOLDER.glob("set/*")) == [FOLDER / "set" / "file"]


def test_missing_data_stops_the_run_before_any_training(cli, server, monkeypatch):
    # Whatever the mirror, ask the test's own server.
    monkeypatch.setattr(pooch.Pooch, "get_url", lambda *_: f"{server}/forbidden")
    for command in (["run", "--profile", "paper"], ["data", "mnist"]):
        result = cli(*command, "--data-dir", FOLDER)
        assert result.refused("train-images-idx3-ubyte.gz", "HTTP 403", "--data-dir")
    assert not Path("cache").exists()


def test_the_real_data_sets():
    folder = Path(os.environ.get("UQBENCH_DATA", "none"))
    if not all((folder / name).is_dir() for name in ("MNIST", "notMNIST", "FashionMNIST")):
        pytest.skip("UQBENCH_DATA does not hold MNIST, notMNIST and Fashion-MNIST")
    assert (
        fashion_mnist.FashionMNIST(None).load(folder, 0).test.y.bincount().tolist() == [1000] * 10
    )
    digits, letters = mnist.MNIST(None).load(folder, 0), notmnist.NotMNIST(None).load(folder, 0)
    assert [*map(len, (digits.train, digits.validation, digits.test))] == [55_000, 5000, 10_000]
    assert digits.test.y[digits.showcase] == 3
    assert letters.test.y[:1000].bincount().min() > 70


def test_mnist_5k_is_split_by_class_without_overlap():
    task = mnist_5k.MNIST5k(None).load(FOLDER, 0)
    parts = task.train, task.validation, task.test
    assert [set(rows.y.bincount().tolist()) for rows in parts] == [{350}, {50}, {100}]
    assert len({image.numpy().tobytes() for rows in parts for image in rows.x}) == 5000
    assert task.test.y[task.showcase] == 3
    assert len(task.test.y[:100].unique()) == 10
    assert task.to("cpu").test.x.max() == 1


def test_font_letters_fill_their_frame_and_differ():
    x = font_letters.FontLetters(None).load(FOLDER, 0).test.x[:, 0]
    extent = torch.maximum(x.any(1).sum(1), x.any(2).sum(1))
    assert extent.min() >= 22
    assert len(x.unique(dim=0)) > 950


def test_the_toy_reproduces_the_reference_points():
    task = cubic.Cubic(cubic.Config(noise_variance=81)).load(FOLDER, 0)
    assert (task.train.x[0].item(), task.train.y[0].item()) == pytest.approx((-0.663824, 9.911403))
    assert cubic.Cubic(cubic.Config()).load(FOLDER, 0).noise_std == 3


def test_the_authors_points_scatter_about_the_cubic_by_their_noise_level():
    task = cubic.PaperCubic(cubic.PaperConfig()).load(FOLDER, 0)
    residuals = task.train.y - task.train.x**3
    assert (len(residuals), task.noise_std) == (20, 9)
    assert residuals.square().mean().sqrt() == pytest.approx(10.7, abs=0.1)


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        (torch.zeros(3, 1), torch.tensor([0, 1]), "3 inputs but 2 targets"),
        (torch.tensor([[0], [torch.nan]]), torch.tensor([0, 1]), "NaN.*row 1"),
        (torch.zeros(2, 1), torch.tensor([0, 2]), "integer labels"),
        (torch.empty(0), torch.empty(0), "must have rows"),
    ],
)
def test_malformed_tasks_are_refused(x, y, cause):
    with pytest.raises(InputError, match=cause):
        check_task(Task(train=Rows(x, y), classes=2), "the set")
