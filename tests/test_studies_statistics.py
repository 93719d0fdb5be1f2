"""Fits and intervals, on data whose truth is known."""

import numpy as np
import pytest
from scipy import stats

from fastrl.studies.statistics import Sample, fit_exponent, has_bent

STATES = [16, 64, 256, 1024]


def synthetic(rng, models, seeds, of_models=0.0, of_seeds=0.0, of_runs=0.0):
    """3 * S^0.7 on average. A seed's luck grows with the size, and so tilts the line."""
    model, seed = np.divmod(np.arange(models * seeds), seeds)
    luck, samples = of_seeds * rng.normal(size=seeds), []
    for tilt, S in zip(np.linspace(-1, 1, 4), STATES, strict=True):
        noise = of_models * rng.normal(size=models)[model] + of_runs * rng.normal(size=len(seed))
        samples.append(Sample(3 * S**0.7 * (1 + noise + tilt * luck[seed]), model, seed))
    return samples


def test_an_exact_law_is_recovered():
    samples = synthetic(np.random.default_rng(0), 2, 3)
    assert fit_exponent(STATES, samples) == pytest.approx((0.7, 0), abs=1e-12)


@pytest.mark.parametrize(
    "design",
    [(1, 16, 0, 0, 0.2), (6, 1, 0.2, 0, 0.1), (5, 8, 0.2, 0, 0.02), (5, 8, 0.02, 0.2, 0.02)],
)
def test_intervals_cover_the_exponent_95_times_in_100(design):
    rng = np.random.default_rng(1)
    fits = np.array([fit_exponent(STATES, synthetic(rng, *design)) for _ in range(600)])
    assert fits[:, 0].mean() == pytest.approx(0.7, abs=0.005)
    assert 0.92 < (abs(fits[:, 0] - 0.7) <= fits[:, 1]).mean() < 0.98


def test_one_model_gives_students_interval():
    values = np.random.default_rng(2).normal(size=9)
    mean, margin = Sample(values, np.zeros(9, int), np.arange(9)).mean_and_margin()
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (mean - margin, mean + margin) == pytest.approx(expected, rel=1e-3)


def test_one_run_gives_no_interval():
    assert np.isnan(fit_exponent(STATES, synthetic(np.random.default_rng(3), 1, 1))[1])


def test_bend():
    t = np.arange(1, 1001)
    assert has_bent(t, np.minimum(t, 400)) and has_bent(t, np.sqrt(t))
    assert not has_bent(t, 0.001 * t) and not has_bent(t, np.minimum(t, 700))
