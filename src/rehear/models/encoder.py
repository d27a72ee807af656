"""What an encoder's files say about it, read as sentence-transformers reads them. The rest is refused."""

import hashlib
import mmap
import posixpath
import re
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import msgspec

from rehear.errors import RehearError
from rehear.jsonio import digest, read_file
from rehear.models.bert import Architecture
from rehear.models.encoder_files import ONNX_FILES, SAFETENSORS, TOKENIZER, EncoderFiles, Folder, Repository
from rehear.models.pooling import Dense, Pooling

_USUAL_LENGTH = 256
_MOST_TOKENS = 8192
"""In a window, whatever the model allows, since attention takes memory by its square."""
_MODULES = "modules.json"
_MODEL = "config_sentence_transformers.json"
_POOLING = "1_Pooling/config.json"
_TRANSFORMER = [
    f"sentence_{kind}_config.json"
    for kind in ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
]
_EXPORT = (
    "Export it with sentence-transformers[onnx], by `SentenceTransformer(NAME, backend='onnx').save(FOLDER)`, "
    "and name that folder."
)
# How protobuf spells the key of a tensor's own file, up to the length of its name. Parsing would copy every weight.
_EXTERNAL_DATA = re.compile(rb"\n\x08location\x12([\x01-\x7f])")

T = TypeVar("T")
Positive = Annotated[int, msgspec.Meta(gt=0)]


class _Module(msgspec.Struct):
    type: str
    path: str = ""

    @property
    def kind(self) -> str:
        return self.type.rpartition(".")[2] if self.type.startswith("sentence_transformers.") else self.type


class _Model(msgspec.Struct):
    model_type: Literal["SentenceTransformer"] = "SentenceTransformer"
    prompts: dict[str, str | None] = {}
    default_prompt_name: str | None = None
    truncate_dim: Positive | None = None

    def __post_init__(self) -> None:
        if self.default_prompt_name and self.default_prompt_name not in self.prompts:
            raise ValueError(f"its default prompt {self.default_prompt_name!r} is not among its prompts")


_Unset = Annotated[dict[str, Any], msgspec.Meta(max_length=0)] | None


class _Transformer(msgspec.Struct):
    max_seq_length: Positive | None = None
    do_lower_case: bool = False
    # Any other value of these would change the vectors.
    transformer_task: Literal["feature-extraction"] = "feature-extraction"
    module_output_name: Literal["token_embeddings"] = "token_embeddings"
    modality_config: dict[Literal["text"], dict[str, Literal["forward", "last_hidden_state"]]] = {}
    tokenizer_name_or_path: None = None
    processing_kwargs: _Unset = None
    processor_kwargs: _Unset = None
    tokenizer_args: _Unset = None
    config_kwargs: _Unset = None
    config_args: _Unset = None
    model_kwargs: _Unset = None
    model_args: _Unset = None


class Encoder(NamedTuple):
    name: str
    weights: Path
    tokenizer: Path
    architecture: Architecture | None = None
    """None for an ONNX file, which carries its own."""
    length: int = _USUAL_LENGTH
    """The longest input that the model is meant for. A longer text is read in windows."""
    prompt: str = ""
    lower_case: bool = False
    tokenizer_settings: dict[str, Any] = {}
    pooling: Pooling | None = None
    """None for the mean."""
    layers: tuple[Dense | None, ...] = ()
    """After pooling. None scales to unit length."""
    dimensions: int | None = None


def read_encoder(files: EncoderFiles) -> Encoder:
    return _Reader(files).read()


class _Reader:
    """It notes the files that it uses, which identify a folder's encoder."""

    def __init__(self, files: EncoderFiles) -> None:
        self._files = files
        self._used: dict[str, Path] = {}

    def read(self) -> Encoder:
        settings = self._files.fetch(_MODULES, _MODEL, _POOLING, *_TRANSFORMER)
        model = self._json(_MODEL, _Model) or _Model()
        transformer, pooler, *later = self._modules()
        root = transformer.path
        name = next(filter(self._files.has, (_join(root, name) for name in (*ONNX_FILES, SAFETENSORS))), "")
        if not (name and self._files.has(_join(root, TOKENIZER))):
            raise RehearError(
                f"The encoder {self._files.source} must hold {TOKENIZER} and model.onnx (or {ONNX_FILES[0]}) or "
                f"{SAFETENSORS}. Pickled and sharded weights are not read. {_EXPORT}"
            )
        is_onnx = name.endswith(".onnx")
        if is_onnx and not settings and (isinstance(self._files, Folder) or self._files.is_usual):
            weights, tokenizer = self._weights_and_tokenizer(name, root)
            return Encoder(self._name(is_plain=len(self._used) == 2), weights, tokenizer)

        # The weights come last, so that a refusal costs no long download.
        self._files.fetch(_join(root, "config.json"), _join(root, "tokenizer_config.json"))
        own = next(filter(None, (self._json(_join(root, name), _Transformer) for name in _TRANSFORMER)), _Transformer())
        config = self._json(_join(root, "config.json"), Architecture) or Architecture()
        tokenizer_settings = self._json(_join(root, "tokenizer_config.json"), dict[str, Any]) or {}
        if not is_onnx and (obstacle := config.obstacle()):
            raise RehearError(f"The encoder {self._files.source} has no ONNX file, and {obstacle}. {_EXPORT}")
        if self._files.has(_MODULES) or self._files.has(_POOLING):
            pooling = self._required(_join(pooler.path, "config.json"), Pooling)
        else:
            pooling = Pooling("lasttoken" if config.is_causal_language_model else "mean")
        layers = tuple(self._dense(module) if module.kind == "Dense" else None for module in later)
        limits = (own.max_seq_length or tokenizer_settings.get("model_max_length"), config.positions)
        weights, tokenizer = self._weights_and_tokenizer(name, root)
        return Encoder(
            self._name(is_plain=False),
            weights,
            tokenizer,
            architecture=None if is_onnx else config,
            length=min(_MOST_TOKENS, min((int(limit) for limit in limits if limit), default=_USUAL_LENGTH)),
            prompt=model.prompts.get(model.default_prompt_name or "") or "",
            lower_case=own.do_lower_case,
            tokenizer_settings=tokenizer_settings,
            pooling=pooling,
            layers=layers,
            dimensions=model.truncate_dim,
        )

    def _modules(self) -> list[_Module]:
        modules = self._json(_MODULES, list[_Module])
        if modules is None:
            return [_Module("Transformer"), _Module("Pooling", posixpath.dirname(_POOLING))]
        kinds = [module.kind for module in modules]
        if kinds[:2] != ["Transformer", "Pooling"] or not {*kinds[2:]} <= {"Dense", "Normalize"}:
            raise RehearError(
                f"The encoder {self._files.source} is made of {', '.join(kinds) or 'nothing'}. rehear runs only a "
                "Transformer, then Pooling, then any Dense and Normalize modules. Name another encoder."
            )
        return modules

    def _dense(self, module: _Module) -> Dense:
        dense = self._required(_join(module.path, "config.json"), Dense)
        return msgspec.structs.replace(dense, weights=str(self._file(_join(module.path, SAFETENSORS))))

    def _weights_and_tokenizer(self, name: str, root: str) -> tuple[Path, Path]:
        self._files.fetch(_join(root, TOKENIZER), name)
        weights = self._file(name)
        is_usual = isinstance(self._files, Repository) and self._files.is_usual
        if name.endswith(".onnx") and not is_usual:
            for data in _external_data(weights):
                self._file(_join(posixpath.dirname(name), data))
        return weights, self._file(_join(root, TOKENIZER))

    def _name(self, *, is_plain: bool) -> str:
        if isinstance(self._files, Repository):
            return f"{self._files.name}@{self._files.commit[:7]}"
        digests = {name: _file_digest(path) for name, path in self._used.items() if not is_plain or name != TOKENIZER}
        return f"{self._files.path.name}@{(digests.popitem()[1] if is_plain else digest(digests))[:7]}"

    def _file(self, name: str) -> Path:
        if not self._files.has(name):
            raise RehearError(f"The encoder {self._files.source} lacks {name}, which it needs.")
        self._used |= self._files.fetch(name)
        return self._used[name]

    def _required(self, name: str, kind: type[T]) -> T:
        settings: T = read_file(self._file(name), kind, "configuration for an encoder that rehear can run")
        return settings

    def _json(self, name: str, kind: type[T]) -> T | None:
        return self._required(name, kind) if self._files.has(name) else None


def _join(folder: str, name: str) -> str:
    path = posixpath.normpath(posixpath.join(folder, name))
    if path.startswith(("/", "../")):
        raise RehearError(f"The encoder refers to {path}, which is outside its folder.")
    return path


def _external_data(model: Path) -> set[str]:
    """The files beside an ONNX file that hold its weights."""
    if not model.stat().st_size:
        return set()
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return {data[key.end() : key.end() + ord(key[1])].decode() for key in _EXTERNAL_DATA.finditer(data)}


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
