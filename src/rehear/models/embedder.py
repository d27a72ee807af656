"""A sentence-embedding model on ONNX Runtime."""

import hashlib
import math
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from rehear.credentials import environment
from rehear.errors import RehearError, describe_error

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
MAX_TOKENS = 256
"""The longest input that the model is meant for. A longer text is read in windows."""

# Not the quantized file, whose output moves with its batch mates.
_WEIGHTS = "onnx/model.onnx"
_TOKENIZER = "tokenizer.json"
_PATIENCE_SECONDS = 5
_DOWNLOAD = """
import sys
from huggingface_hub import hf_hub_download

repository, revision, cache, *files = sys.argv[1:]
try:
    for file in files:
        hf_hub_download(repository, file, revision=revision, cache_dir=cache)
except (Exception, KeyboardInterrupt) as error:
    print(type(error).__name__)
    sys.exit(1)
"""

Vectors = NDArray[np.float32]


class Embedder:
    """Its weights load in the background, which needs no GIL."""

    def __init__(self, source: str | None) -> None:
        onnxruntime = _runtime()
        self.source = source
        """What loads this very encoder again. None for the usual one."""
        self.name, weights, tokenizer = _from_folder(Path(source).expanduser()) if source else _from_hub()
        self._folder = weights.parent
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # A batch on each core is faster than every core on one batch.
        loader = ThreadPoolExecutor(1)
        self._loading = loader.submit(
            onnxruntime.InferenceSession, weights, options, providers=["CPUExecutionProvider"]
        )
        loader.shutdown(wait=False)
        with self._explaining_faults():
            self._tokenizer = Tokenizer.from_file(tokenizer).compile()
        self.core_count = _core_count()
        self.cores = ThreadPoolExecutor(self.core_count)

    def session(self) -> Any:
        """Waits until the weights are loaded."""
        with self._explaining_faults():
            return self._loading.result()

    def windows(self, text: str) -> list[list[int]]:
        """All of a text's tokens, in as few windows as will hold them, of even length so that none is a scrap."""
        readable = text.encode("utf-8", "replace").decode()  # Without lone surrogates.
        whole = self._tokenizer.encode(readable, padding=None, truncation=None).ids
        if len(whole) <= MAX_TOKENS:
            return [whole]
        # Each window needs the markers, such as [CLS] and [SEP], that this tokenizer puts around a text.
        bare = self._tokenizer.encode(readable, add_special_tokens=False, padding=None, truncation=None).ids
        markers = len(whole) - len(bare)
        start = next(at for at in range(markers + 1) if whole[at : at + len(bare)] == bare)
        count = math.ceil(len(bare) / (MAX_TOKENS - markers))
        cuts = (len(bare) * number // count for number in range(count + 1))
        return [whole[:start] + bare[left:right] + whole[start + len(bare) :] for left, right in pairwise(cuts)]

    def embed(self, batch: Sequence[list[int]]) -> Vectors:
        """A unit vector for each text's tokens."""
        session, width = self.session(), max(map(len, batch))
        ids = np.array([tokens + [0] * (width - len(tokens)) for tokens in batch], np.int64)
        mask = np.array([[1] * len(tokens) + [0] * (width - len(tokens)) for tokens in batch], np.int64)
        tensors = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        hidden = session.run(None, {tensor.name: tensors[tensor.name] for tensor in session.get_inputs()})[0]
        pooled = np.einsum("btd,bt->bd", hidden, mask.astype(np.float32))
        return np.asarray(pooled / np.linalg.norm(pooled, axis=1, keepdims=True), np.float32)

    @contextmanager
    def _explaining_faults(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Neither library has a narrower base class.
            raise RehearError(f"Cannot load the local model from {self._folder}: {describe_error(error)}") from None


def _runtime() -> Any:
    # ONNX Runtime reports to Microsoft unless this is set as it loads. It reads it once, for the life of the process.
    is_ours = "ORT_DISABLE_TELEMETRY" not in os.environ
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError as error:
        raise RehearError(
            f"The embedded model is missing: it needs ONNX Runtime ({error}), which rehear installs only where it "
            "has a wheel: Python 3.11 to 3.14 on Windows, Linux with glibc, or macOS 14 and later on Apple silicon. "
            "Name another model with --model, or install a build of onnxruntime yourself."
        ) from None
    finally:
        if is_ours:
            os.environ.pop("ORT_DISABLE_TELEMETRY", None)
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def _core_count() -> int:
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():  # Ray sets it to a worker's share.
        return max(1, int(limit))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _from_folder(folder: Path) -> tuple[str, Path, Path]:
    weights = folder / _WEIGHTS if (folder / _WEIGHTS).exists() else folder / "model.onnx"
    if not (weights.is_file() and (folder / _TOKENIZER).is_file()):
        raise RehearError(f"The model folder {folder} must hold {_TOKENIZER} and model.onnx (or {_WEIGHTS}).")
    with weights.open("rb") as file:
        revision = hashlib.file_digest(file, "sha256").hexdigest()
    return f"{folder.resolve().name}@{revision[:7]}", weights, folder / _TOKENIZER


def _from_hub() -> tuple[str, Path, Path]:
    from huggingface_hub import try_to_load_from_cache

    def cached() -> list[Path]:
        found = (try_to_load_from_cache(REPOSITORY, file, revision=REVISION) for file in (_WEIGHTS, _TOKENIZER))
        return [Path(path) for path in found if isinstance(path, str)]

    if len(cached()) < 2:
        try:
            _download()
        except RehearError as error:
            raise RehearError(
                f"Cannot download the local model {REPOSITORY}. {error} "
                "Check the connection, or name a copy with --model local:FOLDER."
            ) from None
    weights, tokenizer = cached()
    return f"{REPOSITORY}@{REVISION[:7]}", weights, tokenizer


def _download() -> None:
    """In a process of its own, since the hub's client takes its proxy and certificates only from the environment."""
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
    arguments = (REPOSITORY, REVISION, constants.HF_HUB_CACHE, _TOKENIZER, _WEIGHTS)
    done = subprocess.run([sys.executable, "-P", "-c", _DOWNLOAD, *arguments], env=variables, stdout=subprocess.PIPE)
    if done.returncode:
        raise RehearError(f"The hub's client failed ({done.stdout.decode(errors='replace').strip()}).")
