import matplotlib
import pytest
from hypothesis import settings

from musvmstat import datasets

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def thinned_datasets(monkeypatch):
    """Bundled data sets lose two rows in three, so that an example's code runs quickly."""
    load = datasets.load
    monkeypatch.setattr(datasets, "load", lambda name: load(name)[::3].reset_index(drop=True))
