"""BERT and its kin, from safetensors. The layers are a graph for ONNX Runtime, which is twice as fast as numpy."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from rehear.models.pooling import Vectors

Ids = NDArray[np.int64]

_COUNTING_FROM_PADDING = ("roberta", "xlm-roberta", "camembert", "mpnet")
_FAMILY = ("bert", "distilbert", *_COUNTING_FROM_PADDING)
_AS_BERT_SPELLS_IT = {
    r"^(bert|roberta|distilbert|mpnet)\.": "",
    r"^transformer\.": "encoder.",
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
    r"attention\.(attn\.q|q_lin)": "attention.self.query",
    r"attention\.(attn\.k|k_lin)": "attention.self.key",
    r"attention\.(attn\.v|v_lin)": "attention.self.value",
    r"attention\.(attn\.o|out_lin)": "attention.output.dense",
    r"attention\.LayerNorm|sa_layer_norm": "attention.output.LayerNorm",
    r"ffn\.lin1": "intermediate.dense",
    r"ffn\.lin2": "output.dense",
    r"output_layer_norm": "output.LayerNorm",
}


class Architecture(msgspec.Struct):
    """A model's config.json."""

    model_type: str | None = None
    architectures: list[str] | None = None
    auto_map: dict[str, Any] | None = None
    is_causal: bool = True
    is_decoder: bool = False
    hidden_act: Any = "gelu"
    layer_norm_eps: float | None = None
    max_position_embeddings: int = -1
    num_attention_heads: int = 12
    num_hidden_layers: int = 12
    pad_token_id: int | None = None
    position_embedding_type: str | None = None
    # DistilBERT's spelling.
    activation: Any = "gelu"
    n_heads: int | None = None
    n_layers: int | None = None

    @property
    def is_causal_language_model(self) -> bool:
        return self.is_causal and (self.architectures or [""])[0].endswith("ForCausalLM")

    @property
    def first_position(self) -> int:
        padding = 1 if self.pad_token_id is None or self.model_type == "mpnet" else self.pad_token_id
        return padding + 1 if self.model_type in _COUNTING_FROM_PADDING else 0

    @property
    def positions(self) -> int | None:
        return self.max_position_embeddings - self.first_position if self.max_position_embeddings > 0 else None

    def obstacle(self) -> str | None:
        """Why `Bert` cannot run it."""
        if self.model_type is None:
            return "no config.json that gives its model_type"
        if self.model_type not in _FAMILY:
            return f"is a {self.model_type} model, while safetensors are run only for {', '.join(_FAMILY)}"
        oddities = {
            "code of its own": self.auto_map,
            "a decoder's attention": self.is_decoder,
            "an activation other than gelu": not self.hidden_act == self.activation == "gelu",
            f"{self.position_embedding_type} positions": self.position_embedding_type not in (None, "absolute"),
        }
        return next((f"uses {oddity}, which rehear does not run" for oddity, found in oddities.items() if found), None)


class Bert:
    """Words are looked up in the mapped file, since a multilingual vocabulary is most of its model's size."""

    def __init__(self, path: Path, config: Architecture, start_session: Callable[[bytes], Any]) -> None:
        import onnx  # noqa: F401  It teaches numpy bfloat16.
        from safetensors import safe_open

        self._file = cast(Any, safe_open(path, "numpy"))
        self._names = {_as_bert_spells_it(name): name for name in self._file.keys()}  # noqa: SIM118  It is no dict.
        self._first_position = config.first_position
        self._words = self._file.get_slice(self._names["embeddings.word_embeddings.weight"])
        self._positions = self._tensor("embeddings.position_embeddings.weight")
        if config.model_type not in ("distilbert", "mpnet"):
            self._positions += self._tensor("embeddings.token_type_embeddings.weight")[0]
        self._by_distance = (
            self._tensor("encoder.relative_attention_bias.weight").T if config.model_type == "mpnet" else None
        )
        self._session = start_session(_graph(config, self._positions.shape[1], self._tensor))

    def __call__(self, ids: Ids, mask: Ids) -> Vectors:
        """A vector for each token."""
        distinct, places = np.unique(ids, return_inverse=True)
        words = np.concatenate([self._words[word : word + 1] for word in distinct.tolist()]).astype(np.float32)
        positions = np.arange(ids.shape[1])
        bias = np.where(mask, 0, np.finfo(np.float32).min).astype(np.float32)[:, None, None, :]
        if self._by_distance is not None:
            bias = bias + self._by_distance[:, _buckets(positions - positions[:, None])]
        if self._first_position:
            is_word = ids != self._first_position - 1
            positions = is_word.cumsum(axis=1) * is_word + self._first_position - 1
        hidden: Vectors = self._session.run(None, {"words": words[places] + self._positions[positions], "bias": bias})[
            0
        ]
        return hidden

    def _tensor(self, name: str) -> Vectors:
        if name not in self._names:
            raise ValueError(f"the weights lack {name}")
        return np.array(self._file.get_tensor(self._names[name]), np.float32)


def _as_bert_spells_it(name: str) -> str:
    for pattern, spelling in _AS_BERT_SPELLS_IT.items():
        name = re.sub(pattern, spelling, name)
    return name


def _buckets(distances: Ids) -> Ids:
    """MPNet has 16 for each direction: one for each distance under 8, and then two for each doubling."""
    return np.digitize(abs(distances), [*range(1, 9), 12, 16, 23, 32, 46, 64, 91]) + 16 * (distances > 0)


def _graph(config: Architecture, width: int, tensor: Callable[[str], Vectors]) -> bytes:
    from onnx import TensorProto, helper, numpy_helper

    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("words", "bias")]
    empty = helper.make_graph([], "bert", inputs, [])
    model = helper.make_model(empty, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    graph = model.graph

    def node(operator: str, *operands: str | NDArray[Any], **attributes: Any) -> str:
        names = []
        for operand in operands:
            if not isinstance(operand, str):
                graph.initializer.append(numpy_helper.from_array(operand, f"weight{len(graph.initializer)}"))
            names.append(operand if isinstance(operand, str) else graph.initializer[-1].name)
        graph.node.append(helper.make_node(operator, names, [result := f"value{len(graph.node)}"], **attributes))
        return result

    def linear(x: str, name: str) -> str:
        return node("Add", node("MatMul", x, tensor(f"{name}.weight").T), tensor(f"{name}.bias"))

    def normalized(x: str, name: str) -> str:
        scale, shift = tensor(f"{name}.LayerNorm.weight"), tensor(f"{name}.LayerNorm.bias")
        return node("LayerNormalization", x, scale, shift, epsilon=config.layer_norm_eps or 1e-12)

    def by_head(x: str, name: str, order: list[int]) -> str:
        return node("Transpose", node("Reshape", linear(x, name), np.array([0, 0, heads, -1], np.int64)), perm=order)

    def added(x: str, branch: str, name: str) -> str:
        return normalized(node("Add", linear(branch, f"{name}.dense"), x), name)

    heads = config.n_heads or config.num_attention_heads
    x = normalized("words", "embeddings")
    for number in range(config.n_layers or config.num_hidden_layers):
        layer = f"encoder.layer.{number}"
        queries = by_head(x, f"{layer}.attention.self.query", [0, 2, 1, 3])
        keys = by_head(x, f"{layer}.attention.self.key", [0, 2, 3, 1])
        values = by_head(x, f"{layer}.attention.self.value", [0, 2, 1, 3])
        scores = node("Mul", node("MatMul", queries, keys), np.array((width / heads) ** -0.5, np.float32))
        attended = node("MatMul", node("Softmax", node("Add", scores, "bias")), values)
        joined = node("Reshape", node("Transpose", attended, perm=[0, 2, 1, 3]), np.array([0, 0, width], np.int64))
        x = added(x, joined, f"{layer}.attention.output")
        x = added(x, node("Gelu", linear(x, f"{layer}.intermediate.dense")), f"{layer}.output")
    graph.output.append(helper.make_tensor_value_info(x, TensorProto.FLOAT, None))
    serialized: bytes = model.SerializeToString()
    return serialized
