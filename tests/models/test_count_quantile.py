import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from wilks.models.families import count_quantile


@pytest.mark.parametrize("tail", [0.025, 0.975])
def test_large_means_match_the_exact_quantile(tail):
    mean = np.array([3.0, 2e6])
    assert_allclose(count_quantile(tail, mean, 0.5), stats.nbinom.ppf(tail, 2, 2 / (2 + mean)), rtol=1e-5)
    assert_allclose(count_quantile(tail, mean, 0.0), stats.poisson.ppf(tail, mean), rtol=1e-5)


def test_a_huge_mean_gives_the_gamma_limit():
    assert_allclose(count_quantile(0.975, np.array([1e40]), 0.5), stats.gamma.ppf(0.975, 2, scale=5e39), rtol=1e-9)
