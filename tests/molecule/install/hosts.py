from llamaherd.lab import WARM, Host, Spec

SPEC = Spec([Host("controller", ["controller", "nodes"], WARM, cpus=[0])])
