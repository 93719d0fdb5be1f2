"""A comparison in a few lines, for people or for programs."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastrl.learning import Comparison, Run
from fastrl.text import format_table


def _mean_returns(run: Run) -> tuple[float, float]:
    """The mean return of an episode: overall, and in the last tenth of the run."""
    episodes, totals = np.append(0, run.episodes), np.append(0, run.returns.mean(axis=0))
    since = np.searchsorted(episodes, 0.9 * episodes[-1], side="right") - 1
    recent = (totals[-1] - totals[since]) / (episodes[-1] - episodes[since])
    return float(totals[-1] / episodes[-1]), float(recent)


def as_text(runs: Mapping[str, Run]) -> str:
    first = next(iter(runs.values()))
    units = " or ".join(sorted({run.unit for run in runs.values()}))
    size = f"{first.episodes[-1]:,} {units} on each of {len(first.seeds):,} seeds\n\n"
    if not math.isnan(first.optimal_value):
        return size + repr(Comparison(runs))
    rows = [
        [
            name,
            *(f"{mean:.4f}" for mean in _mean_returns(run)),
            f"{run.episodes_per_second:,.0f}",
            "" if run.guaranteed else "no guarantee",
        ]
        for name, run in runs.items()
    ]
    return size + format_table(
        ["agent", "mean return", "in the last tenth", "episodes/s", ""], rows
    )


def as_record(runs: Mapping[str, Run]) -> dict[str, Any]:
    first = next(iter(runs.values()))
    return {
        "optimal_value": first.optimal_value,
        "episodes": int(first.episodes[-1]),
        "seeds": len(first.seeds),
        "agents": [
            {
                "name": name,
                "regret": float(run.regret[:, -1].mean()),
                "policy_value": float(run.policy_values.mean()) if run.policy_values.size else None,
                "optimal_value": run.optimal_value,
                "returns": float(run.returns[:, -1].mean()),
                **dict(zip(("mean_return", "recent_return"), _mean_returns(run), strict=True)),
                "episodes_per_second": run.episodes_per_second,
                "guaranteed": run.guaranteed,
            }
            for name, run in runs.items()
        ],
    }
