"""Which files in a data folder or a store are llamaherd's. Users may keep their own there, under any name.

A file is ours if only we would give it its name, or if its content proves it. Nothing else is replaced or deleted.
Looking takes only a shell, so a host that is half set up can be reset too.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from llamaherd.errors import Refusal
from llamaherd.node.service import COPIES, DRAFT, LONG_HASH, MODEL_FILES, SERVICE_NAMES, SHORT_HASH, USER

from .host import Remote


class Claim(NamedTuple):
    patterns: str  # for the shell
    proof: str = ":"  # a command that succeeds if the match in $f is ours


def _each(template: str, parts: Iterable[str]) -> str:
    return " ".join(template.replace("{}", part) for part in parts)


def _says(pattern: str) -> str:
    """An empty file counts, as a power cut leaves those and they hold nothing to lose."""
    return f"""[ -f "$f" ] && {{ [ ! -s "$f" ] || grep -qE '{pattern}' "$f"; }}"""


def _holds_only(pattern: str) -> str:
    return f"""[ -d "$f" ] && ! ls -A "$f" | grep -qvxE '{pattern}'"""


_ID = SHORT_HASH
_RECORD = _says('"format": *[0-9]')
_STATE = [
    f"state/{name}.json" for name in ("secrets", "hosts", "absent", "calibration", "tuned", "plan", "gateway", "k3s")
]
OTHER_BACKENDS = ("blas", "cann", "hip", "musa", "opencl", "openvino", "sycl", "zendnn")  # that a user may add
COMPONENT_NAMES = ("worker", "cpu", "server", "vulkan", "cuda", *OTHER_BACKENDS)  # of an install of llama.cpp
_DRAFTS = Claim(_each(f"{{}}{DRAFT}*", ("", "*/", "*/*/")))

LOCK = Claim("lock", _RECORD)
INSTALLS = Claim(f"llama.cpp/{_ID}", '[ -e "$f/engine.json" ]')
PARTS = Claim(_each(f"llama.cpp/parts/{{}}-{_ID}-{_ID}*", COMPONENT_NAMES))
MODEL_COPIES = Claim(_each("copies/{}", COPIES))
CONVERSIONS = Claim(f"conversions/{_ID}")
# What every run needs, so a stranger under one of these names stands in its way.
_ALWAYS = (
    LOCK,
    Claim("bin/llamaherd-node bin/llamaherd-node.new bin/llamaherd-job bin/llamaherd-job.new"),
    Claim(f"{_each('services/{}.json', SERVICE_NAMES)} {_each('run/{}', SERVICE_NAMES)}"),
    Claim(f"committed.json {' '.join(_STATE)} state/plan.json.next", _RECORD),
    Claim("lease apply.lock", '[ -f "$f" ] && [ ! -s "$f" ]'),
    Claim("secrets/api_key", _says("^lh-")),
    Claim("llama.cpp/current llama.cpp/previous llama.cpp/next", 'readlink "$f" | grep -qxE "[0-9a-f]{12}"'),
    Claim("llama.cpp/staged", _holds_only(r"engine\.json|llama|ggml-rpc-server|lib.*\.so.*|\.llamaherd-.*")),
    Claim("llama.cpp/work", _holds_only(r"lock|started|\w+\.cmake|(\w+-)?[0-9a-f]{12}(\..*)?")),
    Claim(_each("llama.cpp/{}.log", COMPONENT_NAMES), _says(r"/llama\.cpp/work")),
    Claim("gateway.cfg gateway.cfg.new gateway.cfg.next gateway.service", _says("llamaherd")),
)
# We set the group and mode of these two folders, or else must be able to use them as they are.
_SHARED = (
    Claim("run", f'[ -g "$f" ] || {{ {_holds_only("")}; }}'),
    Claim("secrets", f'stat -c "%A %G" "$f" | grep -qE "x | {USER}$" || {{ {_holds_only("api_key")}; }}'),
)
PYTHON = Claim("python python.part", '[ -e "$f/.llamaherd" ] || grep -qs /llamaherd/conda/ "$f"/conda-meta/*.json')
CONVERTER = Claim("converter", f'ls -A "$f" | grep -qxE "installed-{_ID}|.llamaherd" || {{ {_holds_only("")}; }}')
POWER = Claim("power/restore power/boot power/record.json", _says('PERSISTENCE_MODE|"format": *[0-9]'))
JOB = Claim("job", f'[ -d "$f/run/job-ranks" ] || {{ {_holds_only("")}; }}')
BATCH_FOLDER = Claim("batches", f'[ "$(stat -c %G "$f")" = {USER} ] || {{ {_holds_only("[0-9a-f]{12}")}; }}')
BATCHES = Claim(f"batches/{_ID}")
DATA = (
    *(*_ALWAYS, INSTALLS, PARTS, MODEL_COPIES, CONVERSIONS, PYTHON, CONVERTER, POWER, JOB, _DRAFTS),
    Claim(_each("{}.new {}.next.new", _STATE), _RECORD),
    Claim("gateway-models.json", _says("llamaherd")),
    Claim(_each(f"{{}}/{_ID} {{}}/{_ID}.part", ("mpi", "web-chat"))),
)
DATA_FOLDERS = (
    *(f"copies/models/{LONG_HASH}", "copies/models", "copies", "llama.cpp/parts", "llama.cpp", "bin", "services"),
    *("run", "secrets", "state", "power", "conversions", "mpi", "web-chat", "batches"),
)

DOWNLOADS = Claim(f"downloads/{_ID}", '[ -e "$f/.download.py" ]')
ARCHIVES = Claim(f"{_each(f'builds/{{}}-{_ID}-{_ID}.tar*', COMPONENT_NAMES)} sources/llama.cpp-{_ID}.tar.gz*")
ARCHIVE_RECORDS = Claim(f"{_each(f'builds/{{}}-{_ID}.json*', COMPONENT_NAMES)} sources/{_ID}.json*", _RECORD)
MODELS = Claim(" ".join(MODEL_FILES))
STORE = (
    *(DOWNLOADS, ARCHIVES, ARCHIVE_RECORDS, MODELS, _DRAFTS),
    Claim(f"models/{LONG_HASH}.json*", _RECORD),
    Claim(f"k3s/{LONG_HASH}/k3s* web-chat/{_ID}.tar*"),
)
STORE_FOLDERS = (
    f"models/{LONG_HASH}",
    f"k3s/{LONG_HASH}",
    "models",
    "downloads",
    "k3s",
    "web-chat",
    "builds",
    "sources",
)

_LOOK = """for f in {patterns}; do
  [ -e "$f" ] || [ -L "$f" ] || continue
  if {{ {proof}; }} > /dev/null 2>&1; then printf '+%s\\0' "$f"; else printf '!%s\\0' "$f"; fi
done"""
_IN_FOLDER = 'export LC_ALL=C; cd "$1" 2> /dev/null || exit 0; shift\n'


def _look(host: Remote, folder: str, claims: Iterable[Claim], mark: str) -> list[str]:
    script = _IN_FOLDER + "\n".join(_LOOK.format(**claim._asdict()) for claim in claims)
    return sorted({name[1:] for name in host.shell(script, folder).split("\0") if name.startswith(mark)})


def ours(host: Remote, folder: str, *claims: Claim) -> list[str]:
    return _look(host, folder, claims, "+")


def delete(host: Remote, folder: str, names: Sequence[str], if_empty: Sequence[str] = ()) -> None:
    """`names` come from `ours`. Then the folders that match `if_empty` go, unless they hold anything else."""
    if names:
        host.shell(_IN_FOLDER + 'rm -rf --one-file-system -- "$@"', folder, *names)
    if if_empty:
        host.shell(_IN_FOLDER + "rmdir $* 2> /dev/null || :", folder, *if_empty)


def refuse_strangers(host: Remote, *claims: Claim) -> None:
    """Files in the data folder that have our names and are not ours. By default, the names that every run needs."""
    if found := _look(host, host.data_dir, claims or (*_ALWAYS, *_SHARED), "!"):
        raise Refusal(
            f"{host.name}: llamaherd needs {', '.join(found)} in {host.data_dir} for itself, but what is there is not "
            "its own, or is damaged. Move that away, or point llamaherd_data_dir at a folder of its own."
        )
