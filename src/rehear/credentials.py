"""Where credentials come from, and how they are kept out of files and messages."""

import base64
import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from rehear.errors import RehearError
from rehear.jsonio import dumps

REDACTED = "[redacted]"

_SECRET_WORDS = "KEY|TOKEN|SECRET|PASSWORD"
_MAY_NAME_A_SECRET = re.compile(_SECRET_WORDS, re.IGNORECASE)
_NAMES_A_SECRET = re.compile(f"({_SECRET_WORDS})$", re.IGNORECASE)
_BEARER = re.compile(r"(\bBearer\s+)[^\s\"']+", re.IGNORECASE)
_URL_USERINFO = re.compile(r"(?<=://)[^/\s]+@")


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


class Redactor:
    """Removes known secrets.

    Error text loses anything that might be one. Data loses only what clearly is one, since a placeholder key such
    as `test` must not rewrite a label or a model's name.
    """

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._in_text: list[str] = []
        self._in_data: list[bytes] = []
        for name, value in variables.items():
            if _MAY_NAME_A_SECRET.search(name):
                self._add(value, from_data=len(value) >= 16 and bool(_NAMES_A_SECRET.search(name)))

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
        # Longest first, so that a secret which contains another is removed whole.
        if len(secret) >= 6:
            self._in_text = sorted({*self._in_text, secret, secret.replace("/", "\\/")}, key=len, reverse=True)
        if from_data and not secret.isdigit():  # Digits alone could be part of a JSON number.
            self._in_data = sorted({*self._in_data, dumps(secret)[1:-1]}, key=len, reverse=True)

    def text(self, message: str) -> str:
        for secret in self._in_text:
            message = message.replace(secret, REDACTED)
        return _URL_USERINFO.sub(f"{REDACTED}@", _BEARER.sub(rf"\1{REDACTED}", message))

    def clear_secrets(self, text: str) -> str:
        """Redact text that may quote data, such as a rendered report."""
        for secret in self._in_data:
            text = text.replace(secret.decode(), REDACTED)
        return text

    def data(self, encoded: bytes) -> bytes:
        """Redact JSON as `jsonio.dumps` writes it, where a secret has only one spelling."""
        for secret in self._in_data:
            encoded = encoded.replace(secret, REDACTED.encode())
        return encoded
