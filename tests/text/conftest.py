import pytest
from text_models import save_model


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def classifier(tmp_path_factory):
    """Its labels are not in sorted order."""
    return save_model(tmp_path_factory.mktemp("classifier"), ["LOGIN", "BILLING", "DELIVERY"])
