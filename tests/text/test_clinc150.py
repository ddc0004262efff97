import os
from pathlib import Path

import pytest

from uqbench.datasets.clinc150 import CLINC150, FILE, OutOfScope

DATA = Path(os.environ.get("UQBENCH_DATA", "absent"))
pytestmark = pytest.mark.skipif(not (DATA / FILE.path).exists(), reason="needs CLINC150")


def test_each_part_has_equally_many_queries_of_each_intent():
    task = CLINC150(None).load(DATA, 0)
    for rows, count in ((task.train, 100), (task.validation, 20), (task.test, 30)):
        assert rows.y.bincount().tolist() == [count] * 150


def test_a_query_keeps_its_intent():
    task = CLINC150(None).load(DATA, 0)
    place = task.texts.index("how would you say fly in italian")
    assert [*task.class_rows][task.test.y[task.test.x == place]] == "translate"


def test_no_out_of_scope_query_is_trained_on():
    outside = OutOfScope(None).load(DATA, 0).texts
    assert len(outside) == 1000
    assert not set(outside) & set(CLINC150(None).load(DATA, 0).texts)


def test_the_data_can_be_verified_without_a_network(cli):
    assert "15,000 training" in cli("data", "clinc150", "clinc150-oos").out
