"""Whole commands, beside the import of Numba. The cold run includes all compilation."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest

FASTRL = Path(sys.executable).with_name("fastrl")
SMALL_RUN = "run river-swim --episodes 1000"


@pytest.mark.parametrize(
    "case, arguments, most",
    [
        ("--help", "--help", 0.5),
        ("small run, warm cache", SMALL_RUN, 4),
        ("small run, no cache", SMALL_RUN, 30),
    ],
)
def test_startup(race, tmp_path, case, arguments, most):
    folders = itertools.count() if "no cache" in case else itertools.repeat(0)

    def command():
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / str(next(folders)))}
        subprocess.run([FASTRL, *arguments.split()], env=env, check=True, capture_output=True)

    rivals = {
        "import numba": (
            lambda: subprocess.run([sys.executable, "-c", "import numba"], check=True),
            1,
        )
    }
    race("Start-up", case, (command, 1), rivals, unit="runs", target=1 / most)
