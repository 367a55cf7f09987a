import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as scipy

from tracegold.util.stats import mcnemar, wilson


@given(st.integers(0, 60), st.integers(1, 60))
def test_mcnemar_and_wilson_agree_with_scipy(fixed, broken):
    test = scipy.binomtest(fixed, fixed + broken)
    assert mcnemar(fixed, broken) == pytest.approx(test.pvalue)
    assert wilson(test.statistic, fixed + broken) == pytest.approx(tuple(test.proportion_ci(method="wilson")), abs=1e-9)
