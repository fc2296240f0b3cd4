import contextlib

import openai
import pytest
from support.faults import write_variables
from support.serving import answer, eventually, json_of


@pytest.fixture(scope="session")
def serve(lab, llamaherd):
    """Makes this the one model that is served, and returns the status."""

    def serve(entry):
        write_variables(lab, "models", llamaherd_models=[entry])
        status = json_of(llamaherd("up", "--json"))
        assert status["healthy"], status["problems"]
        return status

    return serve


@pytest.fixture(scope="session")
def recovered(look):
    """Waits until the cluster answers again without anyone's help, and returns the status."""

    def answering():
        with contextlib.suppress(openai.InternalServerError):  # the gateway may take a moment longer to notice
            return (status := look())["healthy"] and "Paris" in answer(status) and status

    return lambda: eventually(answering, seconds=180)
