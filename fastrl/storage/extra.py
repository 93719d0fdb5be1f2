"""The libraries of the ``tables`` extra, imported only when used."""

import contextlib
import importlib
import tempfile
from collections.abc import Iterator
from typing import Any


def library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(
            f"reading tables needs {name.partition('.')[0]} ({error}); in fastrl's source folder, "
            'run pip install ".[tables]" or uv sync --extra tables'
        ) from None


@contextlib.contextmanager
def database() -> Iterator[Any]:
    """A DuckDB connection that downloads and prints nothing, and spills to a temporary folder."""
    duckdb = library("duckdb")
    with tempfile.TemporaryDirectory(prefix="fastrl-") as folder:
        settings = {"temp_directory": folder, "autoinstall_known_extensions": False}
        with duckdb.connect(config=settings) as connection:
            connection.execute("set enable_progress_bar = false")
            yield connection
