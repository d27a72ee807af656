"""Joining a Ray cluster, or starting a private one."""

import contextlib
import os
import site
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rehear.errors import RehearError, describe


class RaySession(NamedTuple):
    ray: Any
    home: str | None = None
    """The home folder that the workers of a private instance must be given back."""


@contextlib.contextmanager
def ray_session(address: str | None, workers: int | None) -> Iterator[RaySession]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")  # Or it would upload the project, `.env` and all.
    if address is None:
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # On any system, this means loopback only.
    try:
        import ray
    except ImportError:
        raise RehearError("--executor ray needs Ray. Install rehear with its `ray` extra.") from None
    if ray.is_initialized():  # The caller's own session is theirs to end.
        yield RaySession(ray)
        return
    quiet: dict[str, Any] = {"log_to_driver": False, "logging_level": "error"}
    with tempfile.TemporaryDirectory(prefix="rehear-ray-") as home:
        try:
            if address is None:
                with _as_home(Path(home)):
                    ray.init("local", num_cpus=workers, include_dashboard=False, **quiet)
            else:
                ray.init(address, **quiet)
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise RehearError(
                f"Cannot {'join the Ray cluster' if address else 'start Ray'}: {describe(error)}"
            ) from None
        try:
            yield RaySession(ray, None if address else str(Path.home()))
        finally:
            ray.shutdown()


@contextlib.contextmanager
def _as_home(folder: Path) -> Iterator[None]:
    """Even with usage statistics off, Ray asks the clouds' metadata services where it is, unless it finds this file."""
    (folder / "ray_bootstrap_config.yaml").write_bytes(b"{}")
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    own, os.environ["HOME"] = str(Path.home()), str(folder)
    try:
        yield
    finally:
        os.environ["HOME"] = own
