"""Scaling studies: grids of runs, resuming, executors and fits."""

from fastrl.studies.estimates import Estimate, estimate
from fastrl.studies.scaling import scale
from fastrl.studies.study import Study

__all__ = ["Estimate", "Study", "estimate", "scale"]
