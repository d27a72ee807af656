"""Where credentials come from, and how they are kept out of files and messages."""

import base64
import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from rehear.errors import RehearError
from rehear.jsonio import dumps, loads

REDACTED = "[redacted]"

_SECRET_WORDS = "KEY|TOKEN|SECRET|PASSWORD"
_MAY_NAME_A_SECRET = re.compile(_SECRET_WORDS, re.IGNORECASE)
_NAMES_A_SECRET = re.compile(f"({_SECRET_WORDS})$", re.IGNORECASE)
_NAMES_A_CREDENTIAL = re.compile(
    r"((api|access|private|secret|subscription)[-_]?key|(access|api|auth|bearer|refresh)[-_]?token|secret"
    r"|passw(or)?d|passphrase|[-_]pass|authorization|(^|[-_])(auth|cookie|credentials?))$",
    re.IGNORECASE,
)
_SCHEME = re.compile(r"(Bearer|Basic|Token) +", re.IGNORECASE)
_VENDORS_KEY = re.compile(r"\b(sk-|sk_(live|test)_|gh[pousr]_|xox[abp]-|hf_|AIza)[\w-]{20,}")
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_RANDOM = re.compile(
    rf"(?=.*(?:(?=[a-z]*\d[a-z]*\d)(?=\d*[a-z])[a-z\d]{{12}}|{_UUID}))[\w+/=.~-]{{16,}}", re.IGNORECASE
)
_ADDRESS = re.compile(r"[\w.+-]+@[\w-]+(\.[\w-]+)+")
_LONG_WORD = re.compile(r"(?<![\w:-])[\w:-]{20,200}(?![\w:-])")
_WORDS = re.compile(r"[a-z_. -]*\d?", re.IGNORECASE)
# The password of a connection string, as a URL or as settings, and a key in a URL's query.
_EMBEDDED = re.compile(
    r"(://[^/\s:@]*:)(?!\d+/)(\S+)(?=@[\w.-])"
    r"|((?:^|[;?&\s])(?:password|passwd|pwd|(?:api|account|access)?[-_]?(?:key|token)|secret|sig)=)"
    r"('[^']*'|\{[^}]*\}|[^;&\s]+)",
    re.IGNORECASE,
)
_MAY_HOLD_A_CREDENTIAL = re.compile(
    rb"key|token|secret|pass|pwd|auth|cookie|credential|bearer|basic|://|[\w:-]{20}|aiza"
)
_SECRET_FILE = re.compile(
    r"^\.env|\.(env|pem|key)$|(^|[-_.])((secrets?|credentials?|api[-_]?keys?)(\.\w+)*|(key|token)(\.txt)?)$|^token\.json$",
    re.IGNORECASE,
)
_BEARER = re.compile(r"(\bBearer\s+)[^\s\"']+", re.IGNORECASE)
_URL_USERINFO = re.compile(r"(?<=://)[^/\s]+@")
_MAX_SECRETS = 500
"""Past this many, they are something that varies by case, and looking for each in every line would be slow."""
_MAX_SECRET_FILE_BYTES = 2**16
_MAX_ITEMS = 500
_NOT_DATA = (type, ModuleType, FunctionType)


def environment() -> dict[str, str]:
    """The process's variables over those of `./.env`. Values are trimmed, and a blank one is unset."""
    from_file: Mapping[str, str | None] = {}
    if Path(".env").is_file():
        from dotenv import dotenv_values

        try:
            from_file = dotenv_values(".env", encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise RehearError(f"Cannot read .env as UTF-8 text ({type(error).__name__}).") from None
    return {
        name: value.strip()
        for source in (from_file, os.environ)
        for name, value in source.items()
        if value and value.strip()
    }


def public_url(url: str) -> str:
    """A URL that is fit to store: no user or password, and a digest in place of the query."""
    parts = urlsplit(url)
    query = "?" + hashlib.sha256(parts.query.encode()).hexdigest()[:12] if parts.query else ""
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}{query}"


def holds_secrets(file: Path) -> bool:
    """By its name, as `.env`, `secrets.toml` and `openai_key.txt` do."""
    return file.suffix != ".py" and bool(_SECRET_FILE.search(file.name))


class Redactor:
    """Removes known secrets from what is stored or shown.

    Error text loses anything that might be one. Data loses only what clearly is one, since a placeholder key such
    as `test` must not rewrite a label or a model's name.
    """

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._in_text: list[str] = []
        self._in_data: list[bytes] = []
        self._known: set[tuple[str, bool]] = set()
        self._looked_at: set[tuple[str, str]] = set()
        self._doubtful: set[str] = set()
        self._namespaces: list[Mapping[str, Any]] = []
        self._variable_count = len(os.environ)
        self._add_variables(variables)

    def follow(self, namespaces: Iterable[Mapping[str, Any]]) -> None:
        """Learn the keys that the user's modules hold or have put in the environment, now and as they load more."""
        self._namespaces += namespaces
        self._catch_up()

    def add_file(self, file: Path) -> None:
        """Learn what a file of secrets holds, whatever its syntax. Any other file is passed over."""
        with suppress(OSError):
            if holds_secrets(file) and file.is_file() and file.stat().st_size <= _MAX_SECRET_FILE_BYTES:
                for line in file.read_text("utf-8-sig", "replace").splitlines():
                    name, value = re.fullmatch(r"\W*(?:(?:export )?([\w-]+)\W*?\s*[=:](?!//))?(.*)", line).groups()  # type: ignore[union-attr]
                    self._add_held(name or "key", value.strip(" \t\"',"))

    def _catch_up(self) -> None:
        self._variable_count = len(os.environ)
        self._add_variables(os.environ)
        for namespace in self._namespaces:
            self._add_held("", namespace, depth=3)

    def _add_variables(self, variables: Mapping[str, str]) -> None:
        for name, value in variables.items() - self._looked_at:
            if _MAY_NAME_A_SECRET.search(name):
                self._add(value.strip(), from_data=len(value) >= 16 and bool(_NAMES_A_SECRET.search(name)))
            self._add_held(name, value.strip())
            self._looked_at.add((name, value))

    def _add_held(self, name: str, value: Any, depth: int = 0) -> None:
        """Learn what a variable holds: a key, a connection string, or an object or a table that has one."""
        if isinstance(value, str):
            if (name, value) in self._looked_at or len(value) > _MAX_SECRET_FILE_BYTES:
                return
            if len(self._looked_at) < 20 * _MAX_ITEMS:
                self._looked_at.add((name, value))
            if _is_credential(name, value) or _is_perhaps_a_key(name, value):
                self.add_credential(value)
            for match in _EMBEDDED.finditer(value) if len(value.split(None, 12)) < 12 else ():
                if match[2] or _is_setting_secret(match[3], match[4]):
                    self.add_credential(match[2] or match[4])
        elif depth and not isinstance(value, _NOT_DATA):
            fields = value if isinstance(value, dict) else getattr(value, "__dict__", None)
            for key, part in list(islice(fields.items(), _MAX_ITEMS)) if isinstance(fields, dict) else ():
                if isinstance(key, str) and not key.startswith("__"):
                    self._add_held(name if key == "_secret_value" else key, part, depth - 1)

    def add_credential(self, value: str) -> None:
        secret = value.rpartition(" ")[2] if _RANDOM.fullmatch(value.rpartition(" ")[2]) else _SCHEME.sub("", value, 1)
        secret = secret.strip("'{}")
        for spelling in (secret, unquote(secret)):
            # Under `password`, a table of routes may hold a team's name or address.
            is_odd = re.search(r"\d", spelling) and not (_WORDS.fullmatch(spelling) or _ADDRESS.fullmatch(spelling))
            self._add(spelling, from_data=len(spelling) >= 8 and bool(is_odd or _VENDORS_KEY.match(spelling)))

    def without_credentials(self, request: bytes, parameters: Sequence[str], given: bytes) -> bytes:
        """The request of a `ctx.call`, fit to store. `given` is the case's input, none of which is a secret.

        A credential is replaced whatever it is, so that a replay needs none. What is only perhaps one leaves a
        digest, so that two calls which differ in it stay apart.
        """
        if not _MAY_HOLD_A_CREDENTIAL.search((request + " ".join(parameters).encode()).lower()):
            return request

        call, hide = loads(request), _Hider(self, given).value
        named = zip(chain(parameters, repeat("")), call["args"], strict=False)
        call["args"] = [hide(name, value, is_argument=True) for name, value in named]
        call["kwargs"] = {name: hide(name, value, is_argument=True) for name, value in call["kwargs"].items()}
        return dumps(call)

    def add_doubtful(self, value: str, *, from_data: bool) -> str:
        """Learn what may be a key or only a lookup's, and give its digest. One that is known to be a key is kept."""
        if value not in self._doubtful and self.data(dumps(value)) != dumps(value):
            return value
        if len(self._doubtful) < _MAX_SECRETS:
            self._doubtful.add(value)
            for part in (value, value.rpartition(":")[2]):
                self._add(part, from_data=from_data)
        return f"[redacted {hashlib.sha256(value.encode('utf-8', 'replace')).hexdigest()[:12]}]"

    def spare(self, name: str) -> None:
        """A model's name is no secret, whichever variable holds it."""
        self._known |= {(secret.decode(), True) for secret in self._in_data if secret.decode() in name}
        self._in_data = [secret for secret in self._in_data if secret.decode() not in name]

    def add_key(self, key: str) -> None:
        """Learn a credential that is about to be sent."""
        self._add(key, from_data=len(key) >= 16 or (len(key) >= 8 and not key.isalpha()))

    def add_url(self, url: str) -> None:
        """Learn the credentials that a URL carries."""
        parts = urlsplit(url)
        if userinfo := parts.password or parts.username:
            self.add_key(userinfo)
            self.add_key(unquote(userinfo))
            self.add_key(base64.b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode())
        for name, value in parse_qsl(parts.query):
            if re.search(f"{_SECRET_WORDS}|SIG|AUTH|CODE", name, re.IGNORECASE):
                self.add_key(value)
        self._add(parts.query, from_data=False)

    def _add(self, secret: str, *, from_data: bool) -> None:
        if (secret, from_data) in self._known or len(self._known) >= 4 * _MAX_SECRETS:
            return
        self._known.add((secret, from_data))
        # Longest first, so that a secret which contains another is removed whole.
        if len(secret) >= 6:
            self._in_text = sorted({*self._in_text, secret, secret.replace("/", "\\/")}, key=len, reverse=True)
        if from_data and not secret.isdigit():  # Digits alone could be part of a JSON number.
            self._in_data = sorted({*self._in_data, dumps(secret)[1:-1]}, key=len, reverse=True)

    def text(self, message: str) -> str:
        if self._namespaces:
            self._catch_up()
        for secret in self._in_text:
            message = message.replace(secret, REDACTED)
        message = _VENDORS_KEY.sub(REDACTED, _EMBEDDED.sub(_without_secret, message))
        return _URL_USERINFO.sub(f"{REDACTED}@", _BEARER.sub(rf"\1{REDACTED}", message))

    def clear_secrets(self, text: str) -> str:
        """Redact text that may quote data, such as a rendered report."""
        for secret in self._in_data:
            text = text.replace(secret.decode(), REDACTED)
        return text

    def data(self, encoded: bytes) -> bytes:
        """Redact JSON as `jsonio.dumps` writes it, where a secret has only one spelling."""
        if self._namespaces and len(os.environ) != self._variable_count:
            self._catch_up()
        for secret in self._in_data:
            encoded = encoded.replace(secret, REDACTED.encode())
        return encoded


class _Hider:
    """Takes the credentials out of one call's arguments."""

    def __init__(self, redactor: Redactor, given: bytes) -> None:
        self._redactor = redactor
        self._given = given

    def value(self, name: str, value: Any, *, is_argument: bool = False) -> Any:
        if isinstance(value, dict):
            return {key: self.value(key, part) for key, part in value.items()}
        if isinstance(value, list):
            is_header = len(value) == 2 and isinstance(value[0], str) and _NAMES_A_CREDENTIAL.search(value[0])
            return [value[0], self.value(*value)] if is_header else [self.value(name, part) for part in value]
        if not isinstance(value, str) or self._is_the_cases(value):
            return REDACTED if value is None and _NAMES_A_CREDENTIAL.search(name) else value
        if _is_credential(name, value) or (is_argument and _NAMES_A_CREDENTIAL.search(name)):
            self._redactor.add_credential(value)
            return REDACTED
        if _is_perhaps_a_key(name, value):
            return self._redactor.add_doubtful(value, from_data=not name.lower().endswith("key"))
        value = _EMBEDDED.sub(self._password, value)
        return value if " " in value else _LONG_WORD.sub(self._word, value)

    def _is_the_cases(self, text: str) -> bool:
        return bool(text) and dumps(text)[1:-1] in self._given

    def _password(self, match: re.Match[str]) -> str:
        if self._is_the_cases(match[0]) or (match[4] and not _is_setting_secret(match[3], match[4])):
            return match[0]
        self._redactor.add_credential(match[2] or match[4])
        return (match[1] or match[3]) + REDACTED

    def _word(self, match: re.Match[str]) -> str:
        is_doubtful = _RANDOM.fullmatch(match[0].replace(":", "")) and not self._is_the_cases(match[0])
        return self._redactor.add_doubtful(match[0], from_data=False) if is_doubtful else match[0]


def _is_credential(name: str, value: str) -> bool:
    """Text with spaces under the name `password` is more likely the description of a queue."""
    if name.lower().endswith("authorization") and len(value.split()) == 2 and re.search(r"\d", value):
        return True
    bare = _SCHEME.sub("", value, 1) if _SCHEME.match(value) else value
    is_named = _NAMES_A_CREDENTIAL.search(name) or (bare != value and _RANDOM.fullmatch(bare))
    return " " not in bare and bool(is_named or _VENDORS_KEY.fullmatch(bare))


def _is_perhaps_a_key(name: str, value: str) -> bool:
    return bool(_NAMES_A_SECRET.search(name) and _RANDOM.fullmatch(value))


def _is_setting_secret(name: str, value: str) -> bool:
    """In `key=value`, a bare `key` or `token` is as often a lookup's as a credential."""
    return name.strip(";?&= \t\n").lower() not in ("key", "token", "sig") or bool(_RANDOM.fullmatch(value))


def _without_secret(match: re.Match[str]) -> str:
    return match[3] + REDACTED if match[4] and _is_setting_secret(match[3], match[4]) else match[0]
