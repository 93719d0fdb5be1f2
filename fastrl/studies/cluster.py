"""An existing Dask cluster, as an executor."""

import contextlib
import logging
from collections.abc import Iterator
from concurrent.futures import Executor

_CONNECT_SECONDS = 10


@contextlib.contextmanager
def connect(address: str) -> Iterator[tuple[Executor, int]]:
    """The executor of the scheduler at ``address``, and how many threads its workers have."""
    try:
        from distributed import Client
    except ImportError:
        raise ImportError(
            'a scheduler needs Dask; in fastrl\'s folder run pip install ".[cluster]" or '
            "uv sync --extra cluster"
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"cannot reach a Dask scheduler at {address} ({error}); start one with "
            "`dask scheduler`, and pass the address that it prints"
        ) from None
    with client:
        if not client.nthreads():
            logging.getLogger("fastrl").warning("Waiting for a worker: dask worker %s", address)
            client.wait_for_workers(1)
        yield client.get_executor(pure=False), sum(client.nthreads().values())
