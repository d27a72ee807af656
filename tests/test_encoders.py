"""Encoders other than the usual one: how they are found, what of their files is honoured, and what is refused."""

import hashlib
import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import onnx
import pytest
from packaging.requirements import Requirement
from support.encoders import TABLE, WIDTH, WORDS, lookup_encoder, modules, safetensors_encoder, write_files
from support.files import REPOSITORY
from support.server import Reply, Server

import rehear
from rehear.models.embedder import Embedder

COMMIT = "0123456789" * 4
POOLING, TRANSFORMER, MODEL = "1_Pooling/config.json", "sentence_bert_config.json", "config_sentence_transformers.json"
CLS = {"modules.json": modules(), POOLING: {"pooling_mode": "cls"}}
PROMPT = {MODEL: {"prompts": {"query": "query ", "other": "d "}, "default_prompt_name": "query"}}
# The first four components that sentence-transformers 6.3 gives for the same folders and text.
RECORDED = {
    "bert": [-0.137467, -0.179548, -0.009049, 0.500638],
    "roberta": [-0.139544, -0.178058, -0.007137, 0.500742],
    "xlm-roberta": [-0.139544, -0.178058, -0.007137, 0.500742],
    "camembert": [-0.139544, -0.178058, -0.007137, 0.500742],
    "mpnet": [-0.039877, -0.016984, -0.326621, -0.585636],
    "distilbert": [0.659947, 0.068242, 0.006223, 0.16038],
}


def ids(text):
    return [WORDS.index(word) for word in text.split()]


def unit(vector):
    return vector / np.linalg.norm(vector)


def vector(source, text):
    """Beside a longer text, so that it is padded."""
    embedder = Embedder(source)
    [tokens] = embedder.windows(text)
    return embedder.embed([tokens, tokens + ids("d c d")])[0]


def refusal(source):
    with pytest.raises(rehear.RehearError) as caught:
        Embedder(source).session()
    return str(caught.value)


ROWS = TABLE[ids("[CLS] a b b [SEP]")]


@pytest.mark.parametrize("is_older", [False, True])
@pytest.mark.parametrize(
    ("mode", "older", "expected"),
    [
        ("mean", "mean_tokens", ROWS.mean(axis=0)),
        ("cls", "cls_token", ROWS[0]),
        ("max", "max_tokens", ROWS.max(axis=0)),
        ("lasttoken", "lasttoken", ROWS[-1]),
        ("weightedmean", "weightedmean_tokens", np.arange(1, 6) @ ROWS),
    ],
)
def test_each_pooling_in_each_spelling(mode, older, expected, is_older):
    pooling = {"pooling_mode_mean_tokens": False, f"pooling_mode_{older}": True} if is_older else {"pooling_mode": mode}
    folder = lookup_encoder("encoder", {"modules.json": modules("Normalize"), POOLING: pooling})
    assert vector(folder, "a b b") == pytest.approx(unit(expected), abs=1e-6)


def test_several_poolings_are_joined_even_if_modules_json_was_not_copied():
    folder = lookup_encoder("encoder", {POOLING: {"pooling_mode": ["mean_sqrt_len_tokens", "cls"]}})
    assert vector(folder, "a b b") == pytest.approx(unit(np.r_[ROWS.sum(axis=0) / 5**0.5, ROWS[0]]), abs=1e-6)


@pytest.mark.parametrize(("included", "pooled"), [(True, "[CLS] query a b [SEP]"), (False, "a b [SEP]")])
def test_the_default_prompt_is_read_and_pooled_if_wanted(included, pooled):
    folder = lookup_encoder("encoder", CLS | PROMPT | {POOLING: {"pooling_mode": "mean", "include_prompt": included}})
    assert vector(folder, "a b") == pytest.approx(unit(TABLE[ids(pooled)].sum(axis=0)), abs=1e-6)


def test_dense_modules_and_truncation():
    random = np.random.RandomState(2)
    first, bias, second = (random.randn(*shape).astype(np.float32) for shape in [(5, WIDTH), (5,), (5, 5)])
    linear = {"activation_function": "torch.nn.modules.linear.Identity", "bias": False, "use_residual": True}
    files = CLS | {
        "modules.json": modules("Dense", "Normalize", "Dense"),
        MODEL: {"truncate_dim": 3},
        "2_Dense/config.json": {},
        "2_Dense/model.safetensors": {"linear.weight": first, "linear.bias": bias},
        "4_Dense/config.json": linear,
        "4_Dense/model.safetensors": {"linear.weight": second},
    }
    middle = unit(np.tanh(first @ TABLE[0] + bias))
    assert vector(lookup_encoder("encoder", files), "a") == pytest.approx(
        unit((second @ middle + middle)[:3]), abs=1e-6
    )


@pytest.mark.parametrize(
    ("files", "read"),
    [
        ({}, "A"),
        ({TRANSFORMER: {"do_lower_case": True}}, "a"),
        ({"tokenizer_config.json": {"do_lower_case": True}}, "a"),
        ({"tokenizer_config.json": {"do_lower_case": True, "tokenizer_class": "PreTrainedTokenizerFast"}}, "A"),
    ],
)
def test_lower_case(files, read):
    assert Embedder(lookup_encoder("encoder", CLS | files)).windows("A") == [ids(f"[CLS] {read} [SEP]")]


@pytest.mark.parametrize(
    ("files", "length"),
    [
        ({TRANSFORMER: {"max_seq_length": 9}, "tokenizer_config.json": {"model_max_length": 6}}, 9),
        ({"tokenizer_config.json": {"model_max_length": 6}}, 6),
        ({"tokenizer_config.json": {"model_max_length": 10**30}, "config.json": {"max_position_embeddings": 7}}, 7),
        ({"config.json": {"model_type": "roberta", "max_position_embeddings": 7}}, 5),
    ],
)
def test_a_long_text_is_read_whole_in_windows_of_the_encoders_length_each_with_the_prompt(files, length):
    embedder = Embedder(lookup_encoder("encoder", CLS | PROMPT | files))
    for count in range(30):
        text = " ".join("abcd"[at % 4] for at in range(count))
        windows = embedder.windows(text)
        assert len(windows) == max(1, -(-count // (length - 3)))
        assert all(len(each) <= length and each[:2] + each[-1:] == ids("[CLS] query [SEP]") for each in windows)
        assert [token for each in windows for token in each[2:-1]] == ids(text)


@pytest.mark.parametrize("has_head", [False, True])
@pytest.mark.parametrize("kind", RECORDED)
def test_safetensors_give_the_vectors_of_sentence_transformers(kind, has_head):
    prefix = f"{kind if kind in ('bert', 'mpnet', 'distilbert') else 'roberta'}." if has_head else ""
    folder = safetensors_encoder("encoder", kind, prefix=prefix)
    assert vector(folder, "a b c [PAD] " + "d a " * 50)[:4] == pytest.approx(RECORDED[kind], abs=3e-6)


def test_a_plain_folder_keeps_its_name_and_length():
    embedder = Embedder(lookup_encoder("./plain", {"tokenizer_config.json": {"model_max_length": 512}}))
    assert embedder.name == f"plain@{hashlib.sha256(Path('plain/model.onnx').read_bytes()).hexdigest()[:7]}"
    assert embedder.source == "./plain"
    assert [len(embedder.windows("a " * count)) for count in (254, 255)] == [1, 2]


def test_whatever_changes_the_vectors_changes_the_name():
    changes = [{}, {POOLING: {"pooling_mode": "max"}}, {TRANSFORMER: {"max_seq_length": 9}}, PROMPT]
    folders = [lookup_encoder(f"{at}/encoder", CLS | change) for at, change in enumerate(changes)]
    folders += [lookup_encoder(f"data{sign}/encoder", data="weights", table=sign * TABLE) for sign in (1, -1)]
    folders += [lookup_encoder("tokens/encoder", CLS)]
    tokenizer = json.loads(Path(folders[-1], "tokenizer.json").read_bytes())
    write_files(folders[-1], {"tokenizer.json": tokenizer | {"normalizer": {"type": "Lowercase"}}})
    names = [Embedder(folder).name for folder in folders]
    assert len(set(names)) == len(folders)
    assert Embedder(lookup_encoder("moved/encoder", CLS)).name == names[0]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({POOLING: {"pooling_mode": "attention"}}, "'attention'"),
        ({POOLING: {"pooling_mode_median_tokens": True}}, "pooling_mode_median_tokens"),
        ({"modules.json": modules("LayerNorm")}, "made of Transformer, Pooling, LayerNorm"),
        ({"modules.json": modules()[:1]}, "made of Transformer."),
        ({"modules.json": [modules()[0], {"type": "custom.Pooling"}]}, "custom.Pooling"),
        ({"modules.json": [modules()[0], modules()[1] | {"path": "gone"}]}, "lacks gone/config.json"),
        ({"modules.json": [modules()[0], modules()[1] | {"path": "../other"}]}, "outside its folder"),
        ({"modules.json": modules("Dense"), "2_Dense/config.json": {}}, "lacks 2_Dense/model.safetensors"),
        ({"modules.json": modules("Dense"), "2_Dense/config.json": {"activation_function": "os.abort"}}, "os.abort"),
        ({MODEL: {"model_type": "SparseEncoder"}}, "SparseEncoder"),
        ({MODEL: {"default_prompt_name": "query"}}, "not among its prompts"),
        ({TRANSFORMER: {"processing_kwargs": {"text": {"max_length": 4}}}}, "processing_kwargs"),
        ({TRANSFORMER: {"max_seq_length": 2}}, "leaves none for a text"),
    ],
)
def test_what_cannot_be_honoured_is_refused(files, message):
    assert message in refusal(lookup_encoder("encoder", CLS | files))


def test_a_network_that_gives_no_token_vectors_is_refused():
    assert "logits" in refusal(lookup_encoder("classifier", output="logits"))
    assert "not a vector for each token" in refusal(lookup_encoder("pooled", table=TABLE[:, 0]))
    assert "not numbers" in refusal(lookup_encoder("diverged", table=TABLE * np.nan))
    assert "lack encoder.layer.2" in refusal(safetensors_encoder("short", num_hidden_layers=3))


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "t5"},
        {"hidden_act": "relu"},
        {"position_embedding_type": "alibi"},
        {"is_decoder": True},
        {"auto_map": {"AutoModel": "own.Model"}},
    ],
)
def test_other_safetensors_are_refused_with_the_export_step(config):
    assert "backend='onnx'" in refusal(safetensors_encoder("encoder", **config))


def test_an_export_that_lost_its_pooling_files_is_not_averaged():
    model = onnx.load(path := Path(lookup_encoder("encoder"), "model.onnx"))
    pooling = {"axes": [1], "keepdims": 0}
    model.graph.node.append(
        onnx.helper.make_node("ReduceMax", ["last_hidden_state"], ["sentence_embedding"], **pooling)
    )
    model.graph.output.insert(0, onnx.helper.make_tensor_value_info("sentence_embedding", onnx.TensorProto.FLOAT, None))
    onnx.save(model, path)
    assert "pools in another way" in refusal("encoder")
    write_files("encoder", {"modules.json": modules(), POOLING: {"pooling_mode": "max"}})
    assert vector("encoder", "a b b") == pytest.approx(unit(ROWS.max(axis=0)), abs=1e-6)


def test_pickled_weights_are_refused():
    Path(safetensors_encoder("encoder"), "model.safetensors").rename("encoder/pytorch_model.bin")
    assert "Pickled and sharded weights are not read" in refusal("encoder")


@pytest.mark.parametrize("source", ["", "typo", "models/typo", "models/typo@v2", "./a/b", "a/b/c", "a/b/", "a--b/c"])
def test_a_mistyped_folder_is_not_downloaded(source, monkeypatch):
    Path("models").mkdir()
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: pytest.fail("It tried to download."))
    assert refusal(source).startswith("There is no folder")


@pytest.fixture
def hub(monkeypatch):
    """It serves the folder `served` as owner/name."""

    def respond(request):
        path = urlsplit(request.path).path
        files = {each.relative_to("served").as_posix(): each for each in Path("served").rglob("*") if each.is_file()}
        if path == "/api/models/owner/name/revision/main":
            return {"id": "owner/name", "sha": COMMIT}
        if path == f"/api/models/owner/name/tree/{COMMIT}":
            return [
                {"type": "file", "path": name, "size": each.stat().st_size, "oid": COMMIT}
                for name, each in files.items()
            ]
        if file := files.get(path.removeprefix(f"/owner/name/resolve/{COMMIT}/")):
            body = file.read_bytes()
            # The server sends a body even for HEAD, so the connection cannot be used again.
            return Reply(
                body, headers={"Connection": "close", "X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(body).hexdigest()}
            )
        code = "RevisionNotFound" if "/owner/name/" in path else "RepoNotFound"
        return Reply(status=404, headers={"X-Error-Code": code})

    with Server(respond) as server:
        for name in [name for name in os.environ if name.startswith("HF_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HF_HOME", str(Path("hub").absolute()))
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        yield server


def in_a_new_process(*sources):
    """The hub's client reads its settings once."""
    script = f"""
import json, rehear
from rehear.models.embedder import Embedder
for source in {sources!r}:
    try:
        embedder = Embedder(source)
        print(json.dumps([embedder.name, embedder.source, embedder.embed(embedder.windows("a b b"))[0].tolist()]))
    except rehear.RehearError as error:
        print(json.dumps(str(error)))
"""
    printed = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, check=True).stdout
    return list(map(json.loads, printed.splitlines()))


def downloaded(hub):
    return {each.path.partition(f"{COMMIT}/")[2] for each in hub.requests if "/resolve/" in each.path}


def test_a_hub_name_fetches_only_what_it_needs_is_pinned_and_then_works_offline(hub):
    unwanted = {"pytorch_model.bin": "", "onnx/model_O4.onnx": "", "model.safetensors": {}, "own.py": ""}
    lookup_encoder("served", CLS | unwanted | {"config.json": {}}, weights="onnx/model.onnx", data="model.onnx_data")
    [found] = in_a_new_process("owner/name")
    assert found == ["owner/name@0123456", f"owner/name@{COMMIT}", pytest.approx(unit(TABLE[0]), abs=1e-6)]
    assert downloaded(hub) == {*CLS, "config.json", "tokenizer.json", "onnx/model.onnx", "onnx/model.onnx_data"}

    hub.requests.clear()
    assert in_a_new_process("owner/name") == [found]
    Path("owner").mkdir()
    assert in_a_new_process("owner/name@main", found[1]) == [found, found]
    assert hub.requests == []


def test_what_the_hub_lacks_or_rehear_cannot_run_is_explained_before_any_weights_are_fetched(hub):
    safetensors_encoder("served", model_type="t5")
    typo, revision, other = in_a_new_process("owner/typo", "owner/name@v9", "owner/name")
    assert "There is no folder 'owner/typo', and the hub did not give a model" in typo
    assert "no revision 'v9'" in revision
    assert "is a t5 model" in other
    assert downloaded(hub) == {"config.json", "tokenizer_config.json"}


def test_onnx_is_required_where_onnx_runtime_is():
    listed = tomllib.loads((REPOSITORY / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
    writer, runtime = (
        [each.marker for each in map(Requirement, listed) if each.name == name] for name in ("onnx", "onnxruntime")
    )
    assert writer == runtime != []


def test_the_multilingual_encoder_routes_other_languages():
    name = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    routes = {
        "billing": "Charges, invoices and refunds",
        "shipping": "Parcels and deliveries",
        "account": "Passwords and signing in",
    }
    messages = {
        "Die Rechnung wurde mir doppelt berechnet": "billing",
        "Mein Paket wurde noch nicht geliefert": "shipping",
        "Ich habe mein Kennwort vergessen": "account",
        "Quiero que me reembolsen este cobro": "billing",
        "El repartidor no ha traído mi paquete": "shipping",
        "No recuerdo mi contraseña": "account",
        "发票上的金额不对，请退款": "billing",  # noqa: RUF001
        "我的包裹还没有送到": "shipping",
        "我忘记了登录密码": "account",
    }
    decisions = [
        rehear.decide("route", {"request": text, "routes": routes}, model=f"local:{name}") for text in messages
    ]
    assert [decision.suggested_route for decision in decisions] == list(messages.values())
    assert decisions[0].model.startswith(f"{name}@")
