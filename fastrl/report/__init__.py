"""Figures and files for people to read."""

from typing import Any

from fastrl.learning import Run

__all__ = ["plot"]


def plot(result: Any, ax: Any = None) -> Any:
    """Draw a run or a comparison as cumulative regret with 95% bands; return the axes."""
    from fastrl.report.curves import draw_regret

    runs = {result.name: result} if isinstance(result, Run) else result
    if not (isinstance(runs, dict) and runs and all(isinstance(r, Run) for r in runs.values())):
        raise TypeError(
            f"cannot plot a {type(result).__name__}; pass a run, a comparison or a study"
        )
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
    return draw_regret(runs, ax)
