from llamaherd.lab import WARM, profile

SPEC = profile("twins", WARM)
