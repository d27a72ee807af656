"""A sentence-embedding model on ONNX Runtime."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from rehear.errors import RehearError, describe

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256
"""The longest input that the model is meant for. The rest of a text is ignored."""

# Not the quantized file, whose output moves with its batch mates.
_WEIGHTS = "onnx/model.onnx"
_TOKENIZER = "tokenizer.json"

Vectors = NDArray[np.float32]


class Embedder:
    """Its weights load in the background, which needs no GIL."""

    def __init__(self, folder: Path | None) -> None:
        # ONNX Runtime reports to Microsoft unless this is set before it loads.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        self.name, weights, tokenizer = _from_folder(folder) if folder else _from_hub()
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

    def tokens(self, text: str) -> list[int]:
        readable = text.encode("utf-8", "replace").decode()  # Without lone surrogates.
        return self._tokenizer.encode(readable, padding=None, truncation=Truncation(MAX_TOKENS)).ids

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
            raise RehearError(f"Cannot load the local model from {self._folder}: {describe(error)}") from None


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
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub

    def fetch(file: str) -> Path:
        # A cached copy is used as it is: no request on each run, and no silent change of model.
        cached = huggingface_hub.try_to_load_from_cache(REPOSITORY, file)
        return Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(REPOSITORY, file))

    try:
        weights, tokenizer = fetch(_WEIGHTS), fetch(_TOKENIZER)
    except Exception as error:  # The hub's errors share no base class with its HTTP client's.
        raise RehearError(
            f"Cannot download the local model {REPOSITORY} from huggingface.co ({type(error).__name__}). "
            "Check the connection, or name a copy with --model local:FOLDER."
        ) from None
    return f"{REPOSITORY}@{tokenizer.parent.name[:7]}", weights, tokenizer
