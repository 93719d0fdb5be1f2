"""Means and power-law exponents, with 95% intervals that cover both models and seeds."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastrl.text import student_t

BEND = 0.1


class Sample(NamedTuple):
    """A value (or a row of them) for each run, with the model and the seed that it came from."""

    values: np.ndarray
    models: np.ndarray
    seeds: np.ndarray

    def mean_and_margin(self) -> tuple[Any, Any]:
        mean = self.values.mean(axis=0)
        return mean, _margin((self.values - mean) / len(self.values), self.models, self.seeds)


def fit_exponent(states: Sequence[int], samples: Sequence[Sample]) -> tuple[float, float]:
    """The least-squares slope of log mean on log states, and half its interval (delta method)."""
    x = np.log(states) - np.log(states).mean()
    weights, means = x / (x * x).sum(), np.array([sample.values.mean() for sample in samples])
    slope = float((weights * np.log(means)).sum())
    if any(len(set(zip(s.models.tolist(), s.seeds.tolist(), strict=True))) < 2 for s in samples):
        return slope, math.nan
    errors = [
        weight * (sample.values / mean - 1) / len(sample.values)
        for weight, mean, sample in zip(weights, means, samples, strict=True)
    ]
    _, models, seeds = zip(*samples, strict=True)
    return slope, float(_margin(*map(np.concatenate, (errors, models, seeds))))


def _margin(errors: np.ndarray, models: np.ndarray, seeds: np.ndarray) -> Any:
    """Half the interval of a sum of errors, which runs that share a model or a seed may share."""
    models, seeds = (np.unique(labels, return_inverse=True)[1] for labels in (models, seeds))
    if not models.any() or not seeds.any():
        groups = models + seeds
        if not groups.any():
            return errors[0] * math.nan
        return student_t(int(groups.max())) * np.sqrt(_variance(errors, groups))
    # Each grouping's variance includes the noise of single runs, which must count only once.
    noise = _variance(errors, models * (seeds.max() + 1) + seeds)
    of_seeds = np.maximum(_variance(errors, seeds) - noise, 0)
    return np.sqrt(
        student_t(int(models.max())) ** 2 * _variance(errors, models)
        + student_t(int(seeds.max())) ** 2 * of_seeds
    )


def _variance(errors: np.ndarray, groups: np.ndarray) -> Any:
    labels, groups = np.unique(groups, return_inverse=True)
    sums = np.zeros((len(labels), *errors.shape[1:]))
    np.add.at(sums, groups, errors)
    return (sums * sums).sum(axis=0) * len(labels) / (len(labels) - 1)


def has_bent(episodes: np.ndarray, regret: np.ndarray) -> bool:
    """Whether regret per episode over the last half is down to a tenth of its highest average."""
    if len(episodes) < 2:
        return False
    half = np.searchsorted(episodes, episodes[-1] // 2)
    late = (regret[-1] - regret[half]) / (episodes[-1] - episodes[half])
    return bool(late <= BEND * max((regret / episodes).max(), 0))
