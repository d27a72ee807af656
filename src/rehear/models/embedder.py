"""A sentence-embedding model on ONNX Runtime."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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
_TOKENS_PER_BATCH = 512

Vectors = NDArray[np.float32]


class Embedder:
    def __init__(self, folder: Path | None) -> None:
        # ONNX Runtime reports to Microsoft unless this is set before it loads.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        self.name, weights, tokenizer = _from_folder(folder) if folder else _from_hub()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # A batch on each core is faster than every core on one batch.
        try:
            self._tokenizer = Tokenizer.from_file(tokenizer).compile()
            self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # Neither library has a narrower base class.
            raise RehearError(f"Cannot load the local model from {weights.parent}: {describe(error)}") from None
        self._inputs = {tensor.name for tensor in self._session.get_inputs()}
        self._cores = ThreadPoolExecutor(_core_count())

    def embed(self, texts: Sequence[str]) -> tuple[Vectors, list[int]]:
        """A unit vector and a token count for each text."""
        readable = [text.encode("utf-8", "replace").decode() for text in texts]  # Without lone surrogates.
        encodings = self._tokenizer.encode_batch(readable, padding=None, truncation=Truncation(MAX_TOKENS))
        tokens = [encoding.ids for encoding in encodings]
        # Texts of like length share a batch, so that little work goes on padding.
        order = sorted(range(len(texts)), key=lambda index: -len(tokens[index]))
        batches, start = [], 0
        while start < len(order):
            size = max(1, _TOKENS_PER_BATCH // len(tokens[order[start]]))
            batches.append([tokens[index] for index in order[start : start + size]])
            start += size
        by_length = np.concatenate(list(self._cores.map(self._embed_batch, batches)))
        return by_length[np.argsort(order)], [len(ids) for ids in tokens]

    def _embed_batch(self, batch: list[list[int]]) -> Vectors:
        ids = np.zeros((len(batch), len(batch[0])), np.int64)
        mask = np.zeros_like(ids)
        for row, tokens in enumerate(batch):
            ids[row, : len(tokens)] = tokens
            mask[row, : len(tokens)] = 1
        tensors = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        hidden = self._session.run(None, {name: tensors[name] for name in self._inputs})[0]
        pooled = np.einsum("btd,bt->bd", hidden, mask.astype(np.float32))
        return np.asarray(pooled / np.linalg.norm(pooled, axis=1, keepdims=True), np.float32)


def _core_count() -> int | None:
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():  # Ray sets it to a worker's share.
        return max(1, int(limit))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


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
