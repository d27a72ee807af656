import subprocess
import sys

import pytest

import rehear.stats
from rehear.stats.grid import THRESHOLDS


def test_thresholds_are_ascending_decimal_literals():
    literals = [f"0.{n:02}" for n in range(100)] + [f"0.{nines}{n}" for nines in (99, 999) for n in range(1, 10)]
    assert (*map(float, literals), 1.0) == THRESHOLDS
    assert sorted(set(THRESHOLDS)) == list(THRESHOLDS)


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [("from rehear.stats.grid import THRESHOLDS, Outcome", "numpy"), ("from rehear.stats import *", "scipy.stats")],
)
def test_imports_stay_light(statement, unwanted):
    subprocess.run(
        [sys.executable, "-c", f"{statement}; import sys; assert {unwanted!r} not in sys.modules"], check=True
    )


def test_lazy_members_behave_like_ordinary_ones():
    assert set(rehear.stats.__all__) <= set(dir(rehear.stats))
    assert callable(rehear.stats.calibration)
    with pytest.raises(AttributeError, match="certify_treshold"):
        _ = rehear.stats.certify_treshold
