"""The ways a run ends badly. A message names the host, what was found and the fix."""


class HerdError(Exception):
    """Something failed; the CLI exits with 1."""


class AddOnsFailed(HerdError):
    """A part of Kubernetes failed, but the models are served as asked."""


class Fault(HerdError):
    """llama.cpp crashed or computed nonsense, which is more than one arrangement that does not suit."""


class Refusal(HerdError):
    """The request was turned down before anything changed; the CLI exits with 2."""


class Damaged(Refusal):
    """A record cannot be read."""


class DoesNotFit(Refusal):
    """The nodes in service cannot run the models as they are asked for."""
