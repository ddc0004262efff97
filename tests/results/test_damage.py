"""Damage to our own formats: each file either opens rightly or gets an error of one line."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
import safetensors
import safetensors.torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import NETWORKS, ROOT

import uqbench
from uqbench.gating.run import start
from uqbench.plugins.registry import Registry
from uqbench.runner.cache import Cache, CacheEntry

FORMATS = ROOT / "tests" / "formats"
ABSENT = object()
VALUES = st.sampled_from(
    [ABSENT, None, True, -1, 0, 10**12, 0.5, "", "x; y", [], [[]], {}, {"a": 1}]
)
damage = settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(autouse=True)
def _one_registry(monkeypatch):
    registry = Registry()
    for module in ("api", "plugins.registry", "gating.run"):
        monkeypatch.setattr(f"uqbench.{module}.Registry", lambda *_, **__: registry)


def damaged(text, data):
    """The JSON document with one value replaced or removed, at any depth."""
    parent = document = json.loads(text)
    while True:
        key = data.draw(st.sampled_from([*parent] if type(parent) is dict else range(len(parent))))
        if not (parent[key] and type(parent[key]) in (dict, list) and data.draw(st.integers(0, 4))):
            break
        parent = parent[key]
    if (value := data.draw(VALUES)) is ABSENT:
        del parent[key]
    else:
        parent[key] = value
    return json.dumps(document)


@contextmanager
def or_one_line():
    try:
        yield
    except uqbench.InputError as error:
        message = str(error)
    else:
        message = ""
    assert "\n" not in message


@damage
@given(st.data(), st.sampled_from(["results-v1", "results-v2"]))
def test_a_manifest(data, name):
    shutil.copytree(FORMATS / name, "out", dirs_exist_ok=True)
    Path("out/manifest.json").write_text(damaged(Path("out/manifest.json").read_text(), data))
    with or_one_line():
        assert "map" in uqbench.table("out").lower()


@damage
@given(st.data(), st.sampled_from(["v1", "v2", "v2-paper-discriminator"]))
def test_a_baseline(data, version):
    Path("base.json").write_text(damaged((FORMATS / f"baseline-{version}.json").read_text(), data))
    with or_one_line():
        assert start(Path("base.json"), False, False, [], {}, {}).request.seeds
    with or_one_line():
        assert str(uqbench.check(FORMATS / f"results-{version}", "base.json"))


@damage
@given(st.data(), st.sampled_from(["v1-bbb", "v2-bbb-dense", "v3-bbb-dense"]))
def test_a_models_header(data, name):
    with safetensors.safe_open(FORMATS / f"model-{name}.safetensors", "pt") as file:
        header, names = damaged(file.metadata()["uqbench"], data), file.keys()
        tensors = {key: file.get_tensor(key) for key in names}
    safetensors.torch.save_file(tensors, "model", {"uqbench": header})
    with or_one_line():
        model = uqbench.load("model", network=NETWORKS["dense"] if "dense" in name else None)
        assert model.predict([[0.5]], 2).mean.isfinite().all()


@pytest.mark.parametrize("name", ["mlp-9999-9999-9999", "mlp-9999-4000"])
def test_a_header_cannot_ask_for_a_huge_network(name):
    with safetensors.safe_open(FORMATS / "model-v1-deep-ensemble.safetensors", "pt") as file:
        header = json.loads(file.metadata()["uqbench"])
    header["network"]["name"] = name
    safetensors.torch.save_file({}, "model", {"uqbench": json.dumps(header)})
    with pytest.raises(uqbench.InputError, match=r"limit of|far larger|of memory"):
        uqbench.load("model")


@damage
@given(st.data(), st.booleans())
def test_a_cache_entry(data, cut):
    cache, entry = Cache(Path("cache")), CacheEntry("a fit", {"seconds": 1.0}, b"weights")
    cache.put("fit", key := "0" * 32, entry)
    assert cache.get("fit", key) == entry
    stored = (path := cache.folder / f"{key}.fit").read_bytes()
    place = data.draw(st.integers(0, len(stored) - 1))
    tail = b"" if cut else bytes([stored[place] ^ data.draw(st.integers(1, 255))])
    path.write_bytes(stored[:place] + tail + (b"" if cut else stored[place + 1 :]))
    assert cache.get("fit", key) is None
    assert len(cache.listings()) == 1
