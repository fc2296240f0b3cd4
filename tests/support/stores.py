"""A store of a scenario's own, for tests that damage or delete it."""

# Without seals, as the first release left it.
_COPY = """
folder=$1; shift; mkdir -p "$folder/models"; cd /srv/llamaherd
tar -c --exclude=./models --exclude=./k3s --exclude=./downloads --exclude='cuda-*' --exclude='vulkan-*' . |
  tar -x -C "$folder"
for source; do
  for record in $(grep -lsF "\\"$source\\"" models/*.json); do
    cp -a "$record" $(grep -o 'models/[0-9a-f]*' "$record" | sort -u) "$folder/models"
  done
done
rm -f "$folder"/models/*/*.seal
"""


def copy_shared_store(lab, folder, *sources):
    """With its builds, and those of these models that it has."""
    lab.remote("controller").shell(_COPY, folder, *sources)
