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
            hash(4 * i) % {states} as state,
            hash(4 * i + 1) % {ACTIONS} as action,
            hash(4 * i + 2) % 1000 / 1000 as reward,
            (state * {ACTIONS} + action) * {BRANCHING} + hash(4 * i + 3) % {BRANCHING} as outcome,
            hash(outcome) % {states} as next_state,
            (i % {EPISODE_STEPS} = {EPISODE_STEPS - 1})::integer as terminated
        from range({int(rows)}) numbers(i)"""
    with duckdb.connect() as connection:
        connection.execute("set enable_progress_bar = false")
        connection.sql(steps).select("* exclude outcome").write_csv(os.fspath(path))


def duckdb_baseline(path: str | os.PathLike) -> dict[str, Any]:
    """DuckDB reading the log, and grouping it into counts and the rewards' moments."""
    import duckdb

    with duckdb.connect() as connection:
        connection.execute("set enable_progress_bar = false")
        outcome = "state, action, next_state, terminated"
        moments = "count(*) as n, avg(reward), var_pop(reward), min(reward), max(reward)"
        log = connection.read_csv(os.fspath(path))
        return log.aggregate(f"{outcome}, {moments}", outcome).fetchnumpy()
