"""Turn a publisher's safetensors weights into a GGUF with llama.cpp's own converter and quantizer."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from llamaherd.digest import digest
from llamaherd.errors import HerdError, Refusal
from llamaherd.node import endings
from llamaherd.remote import ownership, transfer, unprivileged
from llamaherd.remote.host import Remote, in_parallel
from llamaherd.remote.transfer import File
from llamaherd.units import MIB, size_text

from . import projector
from .model import Model

REQUIREMENTS = ("torch==2.13.0", "transformers==5.27.1", "sentencepiece==0.2.3", "protobuf", "numpy")
WRITTEN_DIRECTLY = ("Q8_0", "F16", "BF16", "F32")  # the others are quantized from a lossless 16-bit copy
_LIBRARIES_MEMORY = 400 * MIB
_LIBRARIES_DISK = 1200 * MIB  # with a CPU build of torch
_BYTES_PER_VALUE = 10  # the converter holds one tensor at a time, in several forms

_HAS_WHEELS = "import sys, os; print(sys.version_info >= (3, 10) and os.confstr('CS_GNU_LIBC_VERSION') >= 'glibc 2.28')"
# Root's own settings for pip still hold.
_INSTALL = """
python=$1 folder=$2 mark=$2/installed-$3; shift 3
[ ! -e "$mark" ] || exit 0
rm -rf "$folder"; mkdir -p "$folder/.llamaherd/.pip"
for settings in ~/.pip/pip.conf ~/.config/pip/pip.conf; do
  [ -z "$user" ] || [ ! -e "$settings" ] || install -m 600 "$settings" "$folder/.llamaherd/.pip/pip.conf"
done
hand_over "$folder"
as_user "$python" -m venv "$folder"
as_user env TMPDIR="$folder/.llamaherd" ${user:+HOME="$folder/.llamaherd"} \\
  "$folder/bin/python" -m pip install --no-cache-dir --no-compile --only-binary :all: "$@"
as_user rm -rf "$folder/.llamaherd/.pip"; as_user touch "$mark"
"""
# The command writes to WORK/.made/NAME. Root moves that out of reach before it looks at it.
_MAKE = """
work=$1 name=$2; shift 2; made=$work/.made
if [ -e "$work/.llama.cpp.tar.gz" ] && [ ! -e "$work/.tools" ]; then
  rm -rf "$work/.unpacked"; hand_over "$work/.unpacked"
  as_user tar -xz --no-same-owner -C "$work/.unpacked" < "$work/.llama.cpp.tar.gz"; mv "$work/.unpacked" "$work/.tools"
fi
rm -rf "$made"; hand_over "$made"
as_user env TMPDIR="$made" HOME="$made" HF_HOME="$made" HF_HUB_OFFLINE=1 "$@"
mv -T "$made/$name" "$work/$name"
[ -f "$work/$name" ] && [ ! -L "$work/$name" ] || { rm -rf "${work:?}/$name"; echo "$name is no plain file"; exit 1; }
chown "$(id -u):$(id -g)" "$work/$name"
"""
_LAST_LINES = 8


class _Declined(HerdError):
    """A step failed by itself, and not for lack of memory or disk."""


@dataclass(frozen=True)
class Machine:
    """A host that may be asked to work."""

    host: Remote
    python: str
    memory: int
    threads: int

    @property
    def llama(self) -> str:
        return f"{self.host.data_dir}/llama.cpp/current/llama"

    @property
    def environment(self) -> str:
        return f"{self.host.data_dir}/converter"

    @property
    def scratch(self) -> str:
        return f"{self.host.data_dir}/conversions"


def memory_needed(model: Model) -> int:
    expert_values = model.experts * model.number("expert_feed_forward_length", model.number("feed_forward_length"))
    largest_tensor = max(model.vocabulary, expert_values) * model.embedding_length
    return _LIBRARIES_MEMORY + _BYTES_PER_VALUE * largest_tensor


def disk_needed(model: Model) -> int:
    """Beside the weights themselves."""
    result = model.input_bytes + sum(model.layer_bytes) + model.output_bytes
    result += model.number("projector.weight_bytes")
    return result + (0 if model.quantization in WRITTEN_DIRECTLY else 2 * model.parameters)


@dataclass(frozen=True)
class Converter:
    machines: Sequence[Machine]  # the controller first: it has the files already
    engine_source: Callable[[], File]
    pip_options: Sequence[str] = ()
    notices: list[str] = field(default_factory=list)

    def choose(self, model: Model, weights_size: int) -> Machine:
        needed, reasons = memory_needed(model), []
        for machine in self.machines:
            if machine.memory < needed:
                reasons.append(f"{machine.host.name} has {size_text(machine.memory)} free")
            elif machine.host.run([machine.python, "-c", _HAS_WHEELS]).strip() != b"True":
                reasons.append(f"{machine.host.name} has too old a system")
            elif lack := self._lack_of_disk(machine, weights_size + disk_needed(model)):
                reasons.append(lack)
            else:
                return machine
        raise Refusal(
            f"Converting {model.name} needs a host with {size_text(needed)} of memory, Python 3.10 and glibc 2.28, "
            f"but {', '.join(reasons)}. Name a repository that has GGUF files."
        )

    def convert(self, weights: list[File], folder: str, model: Model, progress: Callable[[str], None]) -> list[File]:
        """Make the GGUF that `model` foresees, and its projector, from `weights` in `folder` on the controller."""
        machine, direct = self.choose(model, sum(file.size for file in weights)), model.quantization in WRITTEN_DIRECTLY
        host, work = machine.host, self._work_folder(machine, folder)
        progress(f"installing the converter on {host.name}")
        environment, version = machine.environment, digest(REQUIREMENTS)
        ownership.refuse_strangers(host, ownership.CONVERTER)
        install = [_INSTALL, machine.python, environment, version, *self.pip_options, *REQUIREMENTS]
        _run(host, install, "Installing the converter failed. Check pip's configuration and the disk.")
        progress(f"converting on {host.name}")
        for file in weights:
            transfer.copy(file, host, work + file.path.removeprefix(folder))
        transfer.copy(self.engine_source(), host, f"{work}/.llama.cpp.tar.gz")

        def made(name: str, *options: str) -> File:
            argv = [f"{environment}/bin/python", f"{work}/.tools/convert_hf_to_gguf.py", work, *options]
            argv += [f"--model-name={model.name}", "--outfile", f"{work}/.made/{name}"]
            advice = f"Converting {model.name} failed. Name a repository that has GGUF files."
            _run(host, [_MAKE, work, name, *argv], advice)
            return _file(host, f"{work}/{name}")

        precision = model.quantization.lower() if direct else "auto"
        converted = made(f"{precision}.gguf", "--outtype", precision)
        files = [converted if direct else self._quantize(converted, folder, model.quantization, progress)]
        if model.kind == "vision":
            progress(f"converting the projector on {host.name}")
            try:
                files.append(made(projector.FILE, "--outtype", "f16", "--mmproj"))
            except _Declined as error:  # the converter knows fewer image encoders than language models
                self.notices.append(f"{model.name} is stored without its projector, and so reads no images. {error}")
        return files

    def clean_up(self) -> None:
        """Remove the nodes' working copies. The controller's go with the download."""

        def clean(host: Remote) -> None:
            ownership.delete(
                host, host.data_dir, ownership.ours(host, host.data_dir, ownership.CONVERSIONS), ["conversions"]
            )

        in_parallel(clean, [machine.host for machine in self.machines[1:]])

    def _lack_of_disk(self, machine: Machine, work_size: int) -> str | None:
        """The controller works in the store, whose free space is checked with the download's."""
        host = machine.host
        needed = transfer.SPARE_DISK + work_size * (machine != self.machines[0])
        needed += 0 if host.exists(machine.environment, "-d") else _LIBRARIES_DISK
        free = transfer.free_bytes(host, host.data_dir) + transfer.used_bytes(host, machine.scratch)
        return f"{host.name} has {size_text(free)} of disk for {size_text(needed)}" if needed > free else None

    def quantizers(self) -> list[Machine]:
        return [it for it in self.machines if it.host.exists(it.llama, "-x")]

    def _quantize(self, converted: File, folder: str, quantization: str, progress: Callable[[str], None]) -> File:
        machine = min(self.quantizers(), key=lambda it: (it.host != converted.host, -it.threads), default=None)
        if not machine:
            raise HerdError(f"No node has llama.cpp yet to make {quantization} with. Run the llama_cpp role first.")
        host, work = machine.host, self._work_folder(machine, folder)
        progress(f"quantizing to {quantization} on {host.name}")
        source, name = f"{work}/{converted.sha256[:16]}.gguf", f"{quantization}.gguf"
        if host == converted.host:
            source = converted.path
        transfer.copy(converted, host, source)
        quantize = [machine.llama, "quantize", "--max-buffer-size", "64", source, f"{work}/.made/{name}", quantization]
        _run(host, [_MAKE, work, name, *quantize, str(machine.threads)], f"Making {quantization} failed. Try Q8_0.")
        return _file(host, f"{work}/{name}")

    def _work_folder(self, machine: Machine, folder: str) -> str:
        is_controller = machine == self.machines[0]
        return folder if is_controller else f"{machine.scratch}/{folder.rpartition('/')[2]}"


def _run(host: Remote, script_and_arguments: list[str], advice: str) -> None:
    script, *arguments = script_and_arguments
    process = unprivileged.start_build(host, f"exec 2>&1\n{script}", *arguments)
    lines = [line.decode(errors="replace").rstrip() for line in deque(process.stdout or (), _LAST_LINES)]
    host.wait(process)
    if process.returncode:
        is_killed = endings.killer(process.returncode)
        said = endings.last_words(lines) if is_killed else lines
        kind = HerdError if is_killed or "No space left" in "".join(lines) else _Declined
        raise kind("\n".join([f"{host.name}: it {endings.ending(process.returncode)}.", *said, advice]))


def _file(host: Remote, path: str) -> File:
    size, sha256, __ = host.shell('stat -c %s "$1"; sha256sum < "$1"', path).split()
    return File(host, path, int(size), sha256)
