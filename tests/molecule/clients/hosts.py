from llamaherd.lab import WARM, Host, Spec

SPEC = Spec(
    [
        Host("controller", ["controller"], WARM),
        Host("node1", image=WARM, cpus=[0]),
        Host("node2", image=WARM, cpus=[1]),
        Host("monitor", groups=[]),
    ]
)
