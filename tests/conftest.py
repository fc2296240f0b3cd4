import json
import os
import signal
from pathlib import Path

import pytest
from support.one_machine import OneMachine

from llamaherd.llama_cpp.source import Source
from llamaherd.remote.host import Remote
from llamaherd.remote.store import Store

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0"


@pytest.fixture(scope="session")
def one_machine():
    return OneMachine()


@pytest.fixture(scope="session")
def _small_head(one_machine):
    """The service that the product itself makes for the small model."""
    one_machine.run("run", "--model", SMALL_MODEL, "Say hello.")
    return json.loads((one_machine.state / "data" / "committed.json").read_text())["services"][0]


@pytest.fixture(scope="session")
def engine(request):
    """The folder with `llama` and `ggml-rpc-server`."""
    return Path(
        os.environ.get("LLAMAHERD_TEST_ENGINE") or Path(request.getfixturevalue("_small_head")["argv"][0]).parent
    )


@pytest.fixture(scope="session")
def small_model(request):
    return Path(os.environ.get("LLAMAHERD_TEST_MODEL") or request.getfixturevalue("_small_head")["files"][0])


@pytest.fixture(scope="session")
def source_archive(tmp_path_factory):
    """The pinned source of llama.cpp."""
    store = Store(Remote("the control machine"), str(tmp_path_factory.mktemp("sources")))
    stored = Source().stored(store)
    return store.file(stored.name, stored.size, stored.sha256)


@pytest.fixture(scope="session")
def schemas():
    """A folder of upstream CRDs and chart values."""
    if "LLAMAHERD_TEST_SCHEMAS" not in os.environ:
        pytest.skip(
            "Nothing is checked against upstream schemas: fill LLAMAHERD_TEST_SCHEMAS with support/fetch-schemas."
        )
    return Path(os.environ["LLAMAHERD_TEST_SCHEMAS"])


def pytest_configure():
    # A shell starts background jobs with SIGINT ignored, and the programs that our tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
