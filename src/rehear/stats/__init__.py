"""Pure functions on numbers: intervals, certified thresholds, paired comparisons and calibration."""

import lazy_loader

# Code that needs only the grid does not pay for numpy and scipy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
