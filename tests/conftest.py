from pathlib import Path

import hypothesis
import matplotlib
import pytest
from click.testing import CliRunner

from fastrl.cli import commands

matplotlib.use("Agg")
hypothesis.settings.register_profile(
    "quick", max_examples=25, deadline=None, derandomize=True, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def public_data():
    """A folder of public data sets beside the repository; tests that need it skip without it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not here")
    return folder


@pytest.fixture
def cli():
    return lambda *args: CliRunner().invoke(
        commands, [str(arg) for arg in args], catch_exceptions=False
    )
