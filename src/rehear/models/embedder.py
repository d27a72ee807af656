"""A sentence-embedding model on ONNX Runtime."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer, normalizers

from rehear.errors import RehearError, describe_error
from rehear.models.bert import Bert, Ids
from rehear.models.encoder import Encoder, read_encoder
from rehear.models.encoder_files import find_encoder
from rehear.models.pooling import Vectors, unit

__all__ = ["Embedder", "Vectors"]

_TOKEN_OUTPUTS = ("last_hidden_state", "token_embeddings")
_BERT_SETTINGS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


class _Loaded(NamedTuple):
    network: Callable[[Ids, Ids], Vectors]
    layers: list[Callable[[Vectors], Vectors]]


class Embedder:
    """Its weights load in the background, which needs no GIL."""

    def __init__(self, source: str | None) -> None:
        """From a folder, from the hub's NAME or NAME@REVISION, or with None, the usual encoder."""
        onnxruntime = _runtime()
        files = find_encoder(source)
        self.source = source and files.source
        """What loads this very encoder again. None for the usual one."""
        self._where = files.source
        with self._explaining_faults():
            self._encoder = read_encoder(files)
        self.name = self._encoder.name
        loader = ThreadPoolExecutor(1)
        self._loading = loader.submit(self._load, onnxruntime)
        loader.shutdown(wait=False)
        with self._explaining_faults():
            self._tokenizer = _tokenizer(self._encoder).compile()
            self._opening, self._closing = self._markers()
            self._prompt = self._tokens(self._encoder.prompt)
        if len(self._opening + self._prompt + self._closing) >= self._encoder.length:
            raise RehearError(
                f"The encoder {source} reads {self._encoder.length} tokens, which leaves none for a text."
            )
        self.core_count = _core_count()
        self.cores = ThreadPoolExecutor(self.core_count)

    def session(self) -> _Loaded:
        """Waits until the weights are loaded."""
        with self._explaining_faults():
            return self._loading.result()

    def windows(self, text: str) -> list[list[int]]:
        """All of a text's tokens, in as few windows as will hold them, of even length so that none is a scrap."""
        readable = text.encode("utf-8", "replace").decode()  # Without lone surrogates.
        tokens = self._tokens(self._encoder.prompt + readable)
        # Each window needs the prompt, whose last space may have become part of the text's first token.
        shared = 0
        while shared < min(len(self._prompt), len(tokens)) and tokens[shared] == self._prompt[shared]:
            shared += 1
        opening, bare = self._opening + tokens[:shared], tokens[shared:]
        count = max(1, math.ceil(len(bare) / (self._encoder.length - len(opening) - len(self._closing))))
        cuts = (len(bare) * number // count for number in range(count + 1))
        # No model runs on nothing, which is what a tokenizer without markers makes of an empty text.
        return [opening + bare[left:right] + self._closing or [0] for left, right in pairwise(cuts)]

    def embed(self, batch: Sequence[list[int]]) -> Vectors:
        """A unit vector for each text's tokens."""
        prompt_length = len(self._opening + self._prompt) if self._encoder.prompt else 0
        return self._embed(self.session(), batch, prompt_length)

    def _embed(self, loaded: _Loaded, batch: Sequence[list[int]], prompt_length: int) -> Vectors:
        width = max(map(len, batch))
        ids = np.array([tokens + [0] * (width - len(tokens)) for tokens in batch], np.int64)
        mask = np.array([[1] * len(tokens) + [0] * (width - len(tokens)) for tokens in batch], np.int64)
        hidden = loaded.network(ids, mask).astype(np.float32, copy=False)
        if hidden.shape[:-1] != ids.shape:
            raise ValueError("its output is not a vector for each token")
        if pooling := self._encoder.pooling:
            texts = (vectors[: len(tokens)] for vectors, tokens in zip(hidden, batch, strict=True))
            pooled = np.stack([pooling.pool(vectors, prompt_length) for vectors in texts])
        else:
            pooled = np.einsum("btd,bt->bd", hidden, mask.astype(np.float32))
        for layer in loaded.layers:
            pooled = layer(pooled)
        return unit(pooled[:, : self._encoder.dimensions])

    def _load(self, onnxruntime: Any) -> _Loaded:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # A batch on each core is faster than every core on one batch.
        start = partial(onnxruntime.InferenceSession, sess_options=options, providers=["CPUExecutionProvider"])
        weights, architecture = self._encoder.weights, self._encoder.architecture
        network = Bert(weights, architecture, start) if architecture else _Exported(start(weights))
        loaded = _Loaded(network, [dense.load() if dense else unit for dense in self._encoder.layers])
        vectors = self._embed(loaded, trial := [[0, 1]], 0)  # Parts that do not fit fail now, not in a run.
        if not np.isfinite(vectors).all():
            raise ValueError("its vectors are not numbers")
        if isinstance(network, _Exported):
            network.check_pooling(np.array(trial, np.int64), vectors)
        return loaded

    def _tokens(self, text: str, *, marked: bool = False) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=marked, padding=None, truncation=None).ids

    def _markers(self) -> tuple[list[int], list[int]]:
        """What this tokenizer puts before and after a text, such as [CLS] and [SEP]."""
        whole, bare = self._tokens("a", marked=True), self._tokens("a")
        start = next(at for at in range(len(whole) + 1) if whole[at : at + len(bare)] == bare)
        return whole[:start], whole[start + len(bare) :]

    @contextmanager
    def _explaining_faults(self) -> Iterator[None]:
        try:
            yield
        except RehearError:
            raise
        except Exception as error:  # None of the libraries has a narrower base class.
            raise RehearError(f"Cannot load the local model from {self._where}: {describe_error(error)}") from None


class _Exported:
    def __init__(self, session: Any) -> None:
        self._session = session
        self._inputs = {tensor.name for tensor in session.get_inputs()}
        self._outputs = [tensor.name for tensor in session.get_outputs()]
        self._tokens = next((name for name in self._outputs if name in _TOKEN_OUTPUTS), self._outputs[0])
        if self._tokens.endswith("logits"):
            raise ValueError("it gives logits, not embeddings. Export it for the task feature-extraction")

    def __call__(self, ids: Ids, mask: Ids) -> Vectors:
        return self._run(self._tokens, ids, mask)

    def check_pooling(self, ids: Ids, vectors: Vectors) -> None:
        """An export that pools by itself shows whether its pooling files were left behind."""
        if "sentence_embedding" in self._outputs:
            own = unit(self._run("sentence_embedding", ids, np.ones_like(ids))[:, : vectors.shape[1]])
            if own.shape != vectors.shape or not np.allclose(own, vectors, atol=1e-3):
                raise ValueError("it pools in another way. Copy the model's modules.json and the folders that it names")

    def _run(self, output: str, ids: Ids, mask: Ids) -> Vectors:
        tensors = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        if "position_ids" in self._inputs:
            tensors["position_ids"] = np.indices(ids.shape, np.int64)[1]
        vectors: Vectors = self._session.run([output], {name: tensors[name] for name in self._inputs & {*tensors}})[0]
        return vectors


def _tokenizer(encoder: Encoder) -> Tokenizer:
    tokenizer, settings = Tokenizer.from_file(encoder.tokenizer), encoder.tokenizer_settings
    # Transformers' own classes put tokenizer_config.json before tokenizer.json.
    is_generic = settings.get("tokenizer_class") in ("PreTrainedTokenizerFast", "TokenizersBackend")
    if isinstance(tokenizer.normalizer, normalizers.BertNormalizer) and not is_generic:
        for setting in _BERT_SETTINGS.keys() & settings:
            setattr(tokenizer.normalizer, _BERT_SETTINGS[setting], settings[setting])
    if encoder.lower_case:
        own = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *own])
    return tokenizer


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
