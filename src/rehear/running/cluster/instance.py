"""Joining a Ray cluster, or starting a private one."""

import contextlib
import os
import site
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rehear.errors import RehearError, describe_error


class RaySession(NamedTuple):
    ray: Any
    home: str | None = None
    """The home folder that the workers of a private instance must be given back."""


@contextlib.contextmanager
def ray_session(address: str | None, workers: int | None) -> Iterator[RaySession]:
    # Ray reads these as it is imported and as it starts a process, so they can go once the session has ended.
    defaults = {"RAY_USAGE_STATS_ENABLED": "0"}
    if address is None:
        defaults["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On any system, this means loopback only.
    with _variables({name: os.environ.get(name, value) for name, value in defaults.items()}):
        yield from _session(address, workers)


def _session(address: str | None, workers: int | None) -> Iterator[RaySession]:
    try:
        import ray
        from ray._private import ray_constants as constants
    except ImportError:
        raise RehearError("--executor ray needs Ray. Install rehear with its `ray` extra.") from None
    if ray.is_initialized():  # The caller's own session is theirs to end.
        yield RaySession(ray)
        return
    quiet: dict[str, Any] = {"log_to_driver": False, "logging_level": "error"}
    with tempfile.TemporaryDirectory(prefix="rehear-ray-") as home:
        # Ray read the variables for these when it was imported, which the host may have done long before.
        earlier = constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV, constants.ENABLE_RAY_CLUSTER
        constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False  # Or it would upload the project, `.env` and all.
        try:
            if address is None:
                constants.ENABLE_RAY_CLUSTER = constants.env_bool(constants.ENABLE_RAY_CLUSTERS_ENV_VAR, False)
                with _as_home(Path(home)):
                    ray.init("local", num_cpus=workers, include_dashboard=False, **quiet)
            else:
                ray.init(address, **quiet)
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise RehearError(
                f"Cannot {'join the Ray cluster' if address else 'start Ray'}: {describe_error(error)}"
            ) from None
        finally:
            constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV, constants.ENABLE_RAY_CLUSTER = earlier
        try:
            yield RaySession(ray, None if address else str(Path.home()))
        finally:
            ray.shutdown()


def _as_home(folder: Path) -> contextlib.AbstractContextManager[None]:
    """Even with usage statistics off, Ray asks the clouds' metadata services where it is, unless it finds this file."""
    (folder / "ray_bootstrap_config.yaml").write_bytes(b"{}")
    return _variables({"HOME": str(folder), "PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE", site.getuserbase())})


@contextlib.contextmanager
def _variables(values: dict[str, str]) -> Iterator[None]:
    earlier = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values.keys() - earlier.keys():
            os.environ.pop(name, None)
        os.environ.update(earlier)
