"""Tiny encoders with random weights, laid out as sentence-transformers saves them."""

import json
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import save_file

WORDS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "query", "a", "b", "c", "d", "A"]
WIDTH = 8
TABLE = np.random.RandomState(0).randn(len(WORDS), WIDTH).astype(np.float32)

_BERT = ("attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense")
_MPNET = ("attention.attn.q", "attention.attn.k", "attention.attn.v", "attention.attn.o")
_DISTILBERT = ("attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin")
_LAYERS = {
    "bert": (*_BERT, "intermediate.dense", "output.dense", "attention.output.LayerNorm", "output.LayerNorm"),
    "mpnet": (*_MPNET, "intermediate.dense", "output.dense", "attention.LayerNorm", "output.LayerNorm"),
    "distilbert": (*_DISTILBERT, "ffn.lin1", "ffn.lin2", "sa_layer_norm", "output_layer_norm"),
}


def modules(*later):
    kinds = ["Transformer", "Pooling", *later]
    return [
        {"name": str(at), "path": f"{at}_{kind}" if at else "", "type": f"sentence_transformers.models.{kind}"}
        for at, kind in enumerate(kinds)
    ]


def write_files(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".safetensors"):
            save_file(content, path)
        else:
            path.write_text(json.dumps(content), encoding="utf-8")
    return str(folder)


def _tokenizer():
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    return {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "strip_accents": None,
            "lowercase": False,
        },
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 0], "sep": ["[SEP]", 2]},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }


def lookup_encoder(folder, files=None, *, weights="model.onnx", data=None, output="last_hidden_state", table=TABLE):
    """An ONNX file in which a token's vector is its row of the table, so that a test can work out what is right."""
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], [output])],
        "lookup",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)],
        [numpy_helper.from_array(table, "table")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    Path(folder, weights).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, Path(folder, weights), save_as_external_data=bool(data), location=data, size_threshold=0)
    return write_files(folder, {"tokenizer.json": _tokenizer()} | (files or {}))


def safetensors_encoder(folder, kind="bert", *, prefix="", **config):
    random = np.random.RandomState(1)
    shapes = {
        "embeddings.word_embeddings.weight": (len(WORDS), WIDTH),
        "embeddings.position_embeddings.weight": (130, WIDTH),
        "embeddings.LayerNorm.weight": (WIDTH,),
        "embeddings.LayerNorm.bias": (WIDTH,),
    }
    if kind == "mpnet":
        shapes["encoder.relative_attention_bias.weight"] = (32, 2)
    elif kind != "distilbert":
        shapes["embeddings.token_type_embeddings.weight"] = (2, WIDTH)
    for number in range(2):
        for part in _LAYERS.get(kind, _LAYERS["bert"]):
            name = f"{'transformer' if kind == 'distilbert' else 'encoder'}.layer.{number}.{part}"
            shapes[f"{name}.weight"] = (WIDTH,) if "norm" in part.lower() else (WIDTH, WIDTH)
            shapes[f"{name}.bias"] = (WIDTH,)
    weights = {prefix + name: (random.randn(*shape) / 2).astype(np.float32) for name, shape in shapes.items()}
    sizes = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_attention_heads": 2, "num_hidden_layers": 2}
    if kind == "distilbert":
        sizes = {"dim": WIDTH, "hidden_dim": WIDTH, "n_heads": 2, "n_layers": 2}
    sizes |= {"vocab_size": len(WORDS), "max_position_embeddings": 130, "pad_token_id": 1}
    files = {
        "config.json": {"model_type": kind} | sizes | config,
        "model.safetensors": weights,
        "tokenizer.json": _tokenizer(),
        "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "[PAD]"},
    }
    return write_files(folder, files)
