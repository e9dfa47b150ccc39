"""How a real cluster is reached. It comes from a flag or app.yaml, never from a repository."""

from typing import NamedTuple

# In place of a file: the service account of the pod that ci-bot runs in.
IN_CLUSTER = "in-cluster"


class Kubeconfig(NamedTuple):
    file: str
    # The current one, if empty.
    context: str = ""
