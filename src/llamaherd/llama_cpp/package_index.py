"""Downloads that follow pip's settings: its indexes, certificates and proxy."""

import json
import ssl
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import httpx2
from unearth import Link, PackageFinder
from unearth.fetchers import PyPIClient

from llamaherd.errors import HerdError

# Only pip's own parser merges its defaults, its files and the PIP_* variables. It cannot be imported inside Ansible.
_PRINT_PIP_SETTINGS = """
import json
from pip._internal.commands import create_command
print(json.dumps(vars(create_command("download").parse_args([])[0]), default=str))
"""


def download_release(package: str, filename: str, path: Path) -> None:
    """Fetch one file of a package. `pip download` would also run the package's build back end."""
    pip = _pip_settings()
    indexes = [] if pip.no_index else [pip.index_url, *pip.extra_index_urls]
    places = ", ".join(Link(url).redacted for url in [*indexes, *pip.find_links])
    advice = "Check the control machine's network and pip's settings, or set llama_cpp_source."
    with _client(pip) as client:
        finder = PackageFinder(client, index_urls=indexes, find_links=pip.find_links, trusted_hosts=pip.trusted_hosts)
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


def _pip_settings() -> SimpleNamespace:
    printed = subprocess.check_output([sys.executable, "-c", _PRINT_PIP_SETTINGS], stdin=subprocess.DEVNULL)
    return SimpleNamespace(**json.loads(printed))


def _client(pip: SimpleNamespace) -> Any:
    return PyPIClient(
        trusted_hosts=pip.trusted_hosts,
        verify=ssl.create_default_context(cafile=pip.cert) if pip.cert else True,
        proxy=pip.proxy or None,
        timeout=pip.timeout,
        follow_redirects=True,
    )
