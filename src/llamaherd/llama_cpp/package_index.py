"""Downloads that follow pip's settings: its indexes, certificates and proxy."""

import ast
import re
import ssl
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

import httpx2
from unearth import Link, PackageFinder
from unearth.fetchers import PyPIClient

from llamaherd.errors import HerdError

_SECTIONS = ("global", "download", ":env:")  # each overrides those before it


class _Pip(NamedTuple):
    indexes: list[str]
    find_links: list[str]
    trusted_hosts: list[str]
    cert: str | None
    proxy: str | None
    timeout: float


def download_release(package: str, filename: str, path: Path) -> None:
    """Fetch one file of a package. `pip download` would also run the package's build back end."""
    pip = _pip_settings()
    places = ", ".join(Link(url).redacted for url in [*pip.indexes, *pip.find_links])
    advice = "Check the control machine's network and pip's settings, or set llama_cpp_source."
    with _client(pip) as client:
        finder = PackageFinder(
            client, index_urls=pip.indexes, find_links=pip.find_links, trusted_hosts=pip.trusted_hosts
        )
        try:
            links = [found.link for found in finder.find_all_packages(package, allow_yanked=True)]
        except httpx2.HTTPError as error:
            raise HerdError(f"Could not look for {filename} at {places}: {error}. {advice}") from None
    link = next((link for link in links if link.filename == filename), None)
    if not link:
        raise HerdError(f"{filename} was not found at {places}. {advice}")
    download(link.url_without_fragment, path)


def download(url: str, path: Path) -> None:
    failure = f"The control machine could not download {Link(url).redacted.partition('?')[0]}"
    try:
        with _client(_pip_settings()) as client, client.get_stream(url) as response, path.open("wb") as file:
            if response.is_error:
                raise HerdError(f"{failure}: HTTP status {response.status_code}.")
            file.writelines(response.iter_bytes())
    except httpx2.HTTPError as error:
        raise HerdError(f"{failure}: {error}") from None


def _pip_settings() -> _Pip:
    listing = subprocess.check_output(
        [sys.executable, "-m", "pip", "config", "list"], stdin=subprocess.DEVNULL, text=True
    )
    found = {
        name: text
        for section in _SECTIONS
        for name, value in re.findall(rf"(?m)^{section}\.([\w-]+)=(.*)", listing)
        if (text := ast.literal_eval(value))
    }
    indexes = [found.get("index-url") or PackageFinder().sources[0]["url"], *found.get("extra-index-url", "").split()]
    return _Pip(
        indexes=[] if found.get("no-index", "").lower() in ("1", "true", "yes", "on") else indexes,
        find_links=found.get("find-links", "").split(),
        trusted_hosts=found.get("trusted-host", "").split(),
        cert=found.get("cert"),
        proxy=found.get("proxy"),
        timeout=float(found.get("timeout") or found.get("default-timeout") or 15),
    )


def _client(pip: _Pip) -> Any:
    return PyPIClient(
        trusted_hosts=pip.trusted_hosts,
        verify=ssl.create_default_context(cafile=pip.cert) if pip.cert else True,
        proxy=pip.proxy,
        timeout=pip.timeout,
        follow_redirects=True,
    )
