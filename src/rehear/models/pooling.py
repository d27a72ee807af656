"""From the vectors of a text's tokens to one vector: sentence-transformers' Pooling and Dense modules."""

from collections.abc import Callable
from typing import Annotated, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
Mode = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]


class Pooling(msgspec.Struct, forbid_unknown_fields=True):
    pooling_mode: Mode | Annotated[list[Mode], msgspec.Meta(min_length=1)] | None = None
    include_prompt: bool = True
    embedding_dimension: int | None = None
    # The older spelling.
    word_embedding_dimension: int | None = None
    pooling_mode_cls_token: bool = False
    pooling_mode_max_tokens: bool = False
    pooling_mode_mean_tokens: bool = False
    pooling_mode_mean_sqrt_len_tokens: bool = False
    pooling_mode_weightedmean_tokens: bool = False
    pooling_mode_lasttoken: bool = False

    @property
    def modes(self) -> list[Mode]:
        if self.pooling_mode:
            return [self.pooling_mode] if isinstance(self.pooling_mode, str) else self.pooling_mode
        older: dict[Mode, bool] = {
            "cls": self.pooling_mode_cls_token,
            "max": self.pooling_mode_max_tokens,
            "mean": self.pooling_mode_mean_tokens,
            "mean_sqrt_len_tokens": self.pooling_mode_mean_sqrt_len_tokens,
            "weightedmean": self.pooling_mode_weightedmean_tokens,
            "lasttoken": self.pooling_mode_lasttoken,
        }
        return [mode for mode, is_on in older.items() if is_on] or ["mean"]

    def pool(self, tokens: Vectors, prompt_length: int) -> Vectors:
        """For one text, without its padding."""
        start = 0 if self.include_prompt else min(prompt_length, len(tokens) - 1)
        return np.concatenate([_POOLS[mode](tokens[start:], start) for mode in self.modes], dtype=np.float32)


_POOLS: dict[Mode, Callable[[Vectors, int], Vectors]] = {
    "cls": lambda tokens, _: tokens[0],
    "max": lambda tokens, _: tokens.max(axis=0),
    "mean": lambda tokens, _: tokens.mean(axis=0),
    "mean_sqrt_len_tokens": lambda tokens, _: tokens.sum(axis=0) / len(tokens) ** 0.5,
    "weightedmean": lambda tokens, start: np.average(tokens, axis=0, weights=np.arange(len(tokens)) + start + 1),
    "lasttoken": lambda tokens, _: tokens[-1],
}


class Dense(msgspec.Struct):
    activation_function: Literal["torch.nn.modules.activation.Tanh", "torch.nn.modules.linear.Identity"] = (
        "torch.nn.modules.activation.Tanh"
    )
    bias: bool = True
    use_residual: bool = False
    module_input_name: Literal["sentence_embedding"] = "sentence_embedding"
    module_output_name: Literal["sentence_embedding"] | None = None
    weights: str = ""
    """The path of its safetensors file."""

    def load(self) -> Callable[[Vectors], Vectors]:
        import onnx  # noqa: F401  It teaches numpy bfloat16.
        from safetensors.numpy import load_file

        weights = {name: tensor.astype(np.float32) for name, tensor in load_file(self.weights).items()}

        def apply(vectors: Vectors) -> Vectors:
            result: Vectors = vectors @ weights["linear.weight"].T + (weights["linear.bias"] if self.bias else 0)
            if self.activation_function.endswith("Tanh"):
                result = np.tanh(result)
            if self.use_residual:
                result += vectors @ weights["residual.weight"].T if "residual.weight" in weights else vectors
            return result

        return apply


def unit(vectors: Vectors) -> Vectors:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float32)
