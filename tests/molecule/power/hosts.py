from pathlib import Path

from llamaherd.lab import WARM, Host, Spec

SPEC = Spec([Host("plain", ["controller", "nodes"], WARM), Host("card", image=WARM)])

_STAND_IN = Path(__file__).parents[2] / "support" / "power_tools" / "nvidia-smi"


def prepare(lab):
    lab.remote("card").shell('cat > "$1"; chmod 755 "$1"', "/usr/bin/nvidia-smi", stdin=_STAND_IN.read_bytes())
