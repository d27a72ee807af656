"""Pay for a model's answers once, keep them as evidence, and decide again offline as often as you like."""

import lazy_loader

from rehear.version import VERSION

__version__ = VERSION
# Each name in the stub is imported on first use, so that a production process or `--help` loads only what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
