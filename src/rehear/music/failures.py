"""How a failure of someone else's service is reported."""

import logging


def report_failure(source: str, error: Exception) -> str:
    """Log and return the kind of error. Its text is left out, since it may quote a URL with a key in it."""
    kind = type(error).__name__
    logging.getLogger("rehear.music").warning("The source %s failed with %s.", source, kind)
    return kind
