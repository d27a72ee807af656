"""Where an encoder's files are: in a folder, or in a repository of the hub, from which each is fetched when needed."""

import re
import sys
from collections.abc import Collection
from pathlib import Path

from rehear.credentials import environment
from rehear.errors import RehearError

TOKENIZER = "tokenizer.json"
# Not the quantized file, whose output moves with its batch mates.
ONNX_FILES = ("onnx/model.onnx", "model.onnx")
SAFETENSORS = "model.safetensors"

_USUAL = ("Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9")
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(\w[\w./-]*))?", re.ASCII)
_PINNED = re.compile(r"main|[0-9a-f]{40}")
_PATIENCE_SECONDS = 5
_DOWNLOAD = """
import sys
from huggingface_hub import errors, hf_hub_download, snapshot_download, utils

repository, revision, cache, *files = sys.argv[1:]
try:
    for file in files:
        hf_hub_download(repository, file, revision=revision, cache_dir=cache)
    if not files:  # Only a snapshot leaves the list of files in the cache.
        utils.disable_progress_bars()
        snapshot_download(repository, revision=revision, cache_dir=cache, allow_patterns="config.json")
except (Exception, KeyboardInterrupt) as error:
    print(type(error.__cause__ if isinstance(error.__cause__, errors.HfHubHTTPError) else error).__name__)
    sys.exit(1)
"""


class Folder:
    def __init__(self, source: str) -> None:
        self.source = source
        self.path = Path(source).expanduser().resolve()

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def fetch(self, *names: str) -> dict[str, Path]:
        """Those of the files that exist."""
        return {name: self.path / name for name in names if self.has(name)}


class Repository:
    def __init__(self, name: str, commit: str, files: Collection[str]) -> None:
        self.name, self.commit, self._files = name, commit, files
        self.source = f"{name}@{commit}"
        self.is_usual = (name, commit) == _USUAL

    def has(self, name: str) -> bool:
        return name in self._files

    def fetch(self, *names: str) -> dict[str, Path]:
        """Those of the files that exist."""
        from huggingface_hub import try_to_load_from_cache

        def cached(name: str) -> str | None:
            path = try_to_load_from_cache(self.name, name, revision=self.commit)
            return path if isinstance(path, str) else None

        wanted = [name for name in names if self.has(name)]
        if missing := [name for name in wanted if not cached(name)]:
            _download(self.name, self.commit, *missing)
        return {name: Path(str(cached(name))) for name in wanted}


EncoderFiles = Folder | Repository


def find_encoder(source: str | None) -> EncoderFiles:
    if source is None or source in (_USUAL[0], "@".join(_USUAL)):
        return Repository(*_USUAL, (TOKENIZER, ONNX_FILES[0]))
    path = Path(source).expanduser()
    if source and path.is_dir():
        return Folder(source)
    if path.is_file():
        raise RehearError(f"{source} is a file. Name the encoder's folder, which holds {TOKENIZER} and the weights.")
    if not (match := _HUB_NAME.fullmatch(source)):
        raise RehearError(
            f"There is no folder {source!r}. A local model is a folder that `rehear fit` wrote, or an encoder. That "
            f"is a folder, which must hold {TOKENIZER} and model.onnx or {SAFETENSORS}, or a hub name with its owner, "
            "such as intfloat/e5-small-v2."
        )
    name, revision = match.groups()
    if Path(name).parent.is_dir() and not _PINNED.fullmatch(revision or ""):
        raise RehearError(f"There is no folder {source!r}. If you mean a model on the hub, write {name}@main.")
    return _repository(name, revision or "main")


def _repository(name: str, revision: str) -> Repository:
    """A cached revision is never refreshed, so that a name goes on meaning the same encoder."""
    from huggingface_hub import errors, get_cached_repo_tree, resolve_revision

    def cached() -> Repository | None:
        try:
            commit = resolve_revision(name, revision=revision, local_files_only=True).resolved
            files = {file.path for file in get_cached_repo_tree(name, revision=commit)}
        except (errors.RevisionResolutionError, errors.CachedRepoTreeNotFoundError):
            return None
        except errors.HFValidationError:
            raise RehearError(f"There is no folder {name!r}, and the hub allows no such name.") from None
        return Repository(name, commit, (TOKENIZER, ONNX_FILES[0]) if (name, commit) == _USUAL else files)

    if not cached():
        _download(name, revision)
    if repository := cached():
        return repository
    raise RehearError(f"The hub did not list the files of {name}. Check the connection.")


def _download(name: str, revision: str, *files: str) -> None:
    """The files, or with none, the list of them."""
    try:
        failure = _run_client(name, revision, files)
    except RehearError as error:
        cause = error.message
    else:
        if failure is None:
            return
        if failure == "RevisionNotFoundError":
            raise RehearError(f"{name} has no revision {revision!r} on the hub.")
        if not files and failure in ("RepositoryNotFoundError", "GatedRepoError", "HfHubHTTPError"):
            raise RehearError(
                f"There is no folder {name!r}, and the hub did not give a model of that name ({failure}). "
                "Check the spelling. A private or gated model needs HF_TOKEN."
            )
        cause = f"The hub's client failed ({failure})."
    raise RehearError(
        f"Cannot download the local model {name}{'' if files else ', and there is no such folder'}. {cause} "
        "Check the connection, or name a folder that holds a copy, as in --model local:FOLDER."
    )


def _run_client(name: str, revision: str, files: Collection[str]) -> str | None:
    """The kind of its failure. It has a process of its own, since it takes proxies only from the environment."""
    import subprocess
    from urllib.request import getproxies

    from huggingface_hub import constants

    from rehear.models.http import check_reachable

    if constants.HF_HUB_OFFLINE:
        raise RehearError("HF_HUB_OFFLINE is set.")
    variables = {"HF_HUB_DISABLE_TELEMETRY": "1"} | environment()
    # The client would try for half a minute. On macOS and Windows it also knows the system's proxy.
    system_proxies = {f"{scheme}_proxy": url for scheme, url in getproxies().items()}
    check_reachable(variables.get("HF_ENDPOINT", constants.ENDPOINT), system_proxies | variables, _PATIENCE_SECONDS)
    arguments = (name, revision, constants.HF_HUB_CACHE, *files)
    done = subprocess.run([sys.executable, "-P", "-c", _DOWNLOAD, *arguments], env=variables, stdout=subprocess.PIPE)
    return done.stdout.decode(errors="replace").strip() if done.returncode else None
