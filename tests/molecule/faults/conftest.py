import pytest
from support.faults import write_variables
from support.serving import eventually, json_of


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
    """Waits until the cluster is healthy without anyone's help, and returns the status."""
    return lambda: eventually(lambda: (status := look())["healthy"] and status, seconds=180)
