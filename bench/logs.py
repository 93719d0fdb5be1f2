"""A synthetic CSV log, and the time to beat in reading it."""

import os
from typing import Any

ACTIONS, BRANCHING, EPISODE_STEPS = 4, 10, 20


def write_log(path: str | os.PathLike, rows: int, states: int) -> None:
    """Episodes of 20 steps, in which each pair has 10 successors."""
    import duckdb

    steps = f"""
        select
            i // {EPISODE_STEPS} as episode,
            hash(i, 'state') % {states} as state,
            hash(i, 'action') % {ACTIONS} as action,
            hash(i, 'reward') % 1000 / 1000 as reward,
            hash(state, action, hash(i) % {BRANCHING}) % {states} as next_state,
            (i % {EPISODE_STEPS} = {EPISODE_STEPS - 1})::integer as terminated
        from range({int(rows)}) numbers(i)"""
    with duckdb.connect() as connection:
        connection.execute("set enable_progress_bar = false")
        connection.sql(steps).write_csv(os.fspath(path))


def duckdb_baseline(path: str | os.PathLike) -> dict[str, Any]:
    """DuckDB reading the log, and grouping it into counts and the rewards' moments."""
    import duckdb

    with duckdb.connect() as connection:
        connection.execute("set enable_progress_bar = false")
        outcome = "state, action, next_state, terminated"
        moments = "count(*) as n, avg(reward), var_pop(reward), min(reward), max(reward)"
        log = connection.read_csv(os.fspath(path))
        return log.aggregate(f"{outcome}, {moments}", outcome).fetchnumpy()
