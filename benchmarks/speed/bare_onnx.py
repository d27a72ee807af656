"""The floor for the embedded model: a length-sorted ONNX Runtime loop over a case file, one batch on each core."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from huggingface_hub import try_to_load_from_cache
from tokenizers import Tokenizer

REPOSITORY, REVISION = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"

cases = [json.loads(line) for line in Path(sys.argv[1]).read_bytes().splitlines()]
texts = [*cases[0]["input"]["routes"].values(), *(c["input"]["request"] for c in cases if c["split"] == "development")]
tokenizer = Tokenizer.from_file(try_to_load_from_cache(REPOSITORY, "tokenizer.json", revision=REVISION)).compile()
tokens = sorted((encoding.ids for encoding in tokenizer.encode_batch(texts, padding=None)), key=len)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(
    try_to_load_from_cache(REPOSITORY, "onnx/model.onnx", revision=REVISION), options
)


def embed(batch):
    ids = np.array([row + [0] * (len(batch[-1]) - len(row)) for row in batch])
    mask = (ids > 0).astype(np.int64)
    hidden = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0})[0]
    return np.einsum("btd,bt->bd", hidden, mask.astype(np.float32))


def embed_all():
    with ThreadPoolExecutor(os.cpu_count()) as cores:
        list(cores.map(embed, [tokens[start : start + 32] for start in range(0, len(tokens), 32)]))


if __name__ == "__main__":
    embed_all()
