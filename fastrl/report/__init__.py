"""Figures and files for people to read."""

from typing import Any

from fastrl.learning import Run

__all__ = ["plot"]


def plot(result: Any, ax: Any = None) -> Any:
    """Draw a run or a comparison as cumulative regret with 95% bands; return the axes.

    A study is drawn as regret against the number of states.
    """
    from fastrl.report.curves import draw_regret
    from fastrl.studies import Study

    if isinstance(result, Study):
        from fastrl.report.study_figures import draw_scaling

        return draw_scaling(result, _axes(ax))

    runs = {result.name: result} if isinstance(result, Run) else result
    if not (isinstance(runs, dict) and runs and all(isinstance(r, Run) for r in runs.values())):
        raise TypeError(
            f"cannot plot a {type(result).__name__}; pass a run, a comparison or a study"
        )
    return draw_regret(runs, _axes(ax))


def _axes(ax: Any) -> Any:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
    return ax
