"""The command by which CI installs this rehear. It is on no package index, where its name could be a stranger's."""

import re
from importlib.metadata import PackageNotFoundError, distribution
from urllib.parse import urlsplit

from rehear.jsonio import loads

# Nothing that a shell, YAML or GitHub would expand, and no query, which may be a credential.
_PLAIN_REMOTE = re.compile(r"(\w+\+)?(https?|ssh)://[\w.:/@%+~#=&-]+", re.ASCII)


def install_command() -> str | None:
    """From the source that the installer recorded (PEP 610). None if another machine could not fetch that."""
    try:
        recorded = distribution("rehear").read_text("direct_url.json")
    except PackageNotFoundError:
        return None
    if recorded is None:
        return None
    origin = loads(recorded.encode())
    parts = urlsplit(origin["url"])
    user = "git@" * parts.netloc.startswith("git@")  # The one user name that is no secret.
    url = parts._replace(netloc=user + parts.netloc.rpartition("@")[2]).geturl()
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if folder := origin.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return f"pip install 'rehear @ {url}'" if _PLAIN_REMOTE.fullmatch(url) else None
