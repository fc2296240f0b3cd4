import io
import json
import multiprocessing
import random
import resource
import struct
from dataclasses import asdict
from pathlib import Path

import gguf
import pytest
from support import tiny_models
from support.planned import nodes_of

from llamaherd.errors import Refusal
from llamaherd.models.catalog import WantedModel, describe
from llamaherd.models.details import details
from llamaherd.models.gguf import MAX_HEADER_BYTES, read_header
from llamaherd.models.gguf_types import MIXTURES, TENSOR_TYPES
from llamaherd.models.model import Model
from llamaherd.planning.report import predict
from llamaherd.scheduler.spec import request_for

ONE_KEY = b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 1) + b"k"


def parse(content, size=None):
    return Model.from_headers([read_header(io.BytesIO(content).read, size or len(content), "m.gguf")], "m.gguf")


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    return tiny_models.write(tmp_path_factory.mktemp("model") / "m.gguf").read_bytes()


@pytest.mark.parametrize("family", tiny_models.FAMILIES)
def test_the_header_reads_as_the_gguf_package_reads_it(family, tmp_path):
    path = tiny_models.write(tmp_path / "m.gguf", family())
    oracle = gguf.GGUFReader(path)
    with path.open("rb") as file:
        header = read_header(file.read, path.stat().st_size, "m.gguf")
    assert header.tensors == [
        (it.name, tuple(it.shape), it.tensor_type.name, it.n_bytes, it.data_offset - oracle.data_offset)
        for it in oracle.tensors
    ]
    expected = {key: field.contents() for key, field in oracle.fields.items() if not key.startswith("GGUF.")}
    assert header.metadata == expected | {"tokenizer.ggml.tokens": (len(expected["tokenizer.ggml.tokens"]),)}
    model = describe(str(path))
    stored = sum(model.layer_bytes) + model.input_bytes * (not model.tied) + model.output_bytes
    assert stored == sum(tensor.n_bytes for tensor in oracle.tensors)
    assert Model.from_dict(json.loads(json.dumps(asdict(model)))) == model


def test_the_type_tables_agree_with_the_gguf_package():
    for kind, sizes in gguf.GGML_QUANT_SIZES.items():
        if kind.name != "Q8_1":  # never in a file, and some releases of the package have its size wrong
            assert TENSOR_TYPES[kind] == (kind.name, *sizes)
    assert all(gguf.LlamaFileType(number).name == f"MOSTLY_{name}" for number, name in MIXTURES.items())


def test_a_model_knows_its_shape(tmp_path):
    model = describe(str(tiny_models.write(tmp_path / "m.gguf", tiny_models.mixture_of_experts(vocabulary=2000))))
    assert (model.architecture, model.quantization, model.vocabulary) == ("qwen3moe", "F16", 2000)
    assert (model.layers, model.heads, model.kv_heads, model.experts, model.experts_used) == (4, 4, 2, 8, 4)
    assert model.expert_bytes == (3 * 8 * 256 * 128 * 2,) * 4
    assert model.kind == "chat"


def test_a_vocabulary_longer_than_one_read_is_stepped_over():
    words = b"".join(struct.pack("<Q", len(word)) + word for word in (b"w%d" % index for index in range(150_000)))
    content = b"GGUF" + struct.pack("<IQQQsIIQ", 3, 0, 2, 1, b"a", 9, 8, 150_000) + words
    content += struct.pack("<QsII", 1, b"b", 4, 7)
    assert read_header(io.BytesIO(content).read, len(content), "m.gguf").metadata == {"a": (150_000,), "b": 7}


def test_a_split_model_is_the_same_model(tmp_path, content):
    first = tiny_models.write(tmp_path / "m.gguf", tensors_per_part=10)
    assert describe(str(first)) == parse(content)
    with pytest.raises(Refusal, match="one part of a split model"):
        describe(str(first.rename(tmp_path / "renamed.gguf")))


def test_metadata_cannot_steer_a_terminal(tmp_path):
    path = tiny_models.write(tmp_path / "m.gguf", metadata={"general.name": "a\x1b[2J\n{{ b }}"})
    assert describe(str(path)).name == "a[2J{{ b }}"


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf\r\n<!DOCTYPE html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (struct.pack("<Q", 30000) + b'{"__metadata__"', "safetensors"),
        (struct.pack("<Q", ord("<")) + b'{"__metadata__"', "safetensors"),
        (b'{"error": "no"}', "JSON text"),
        (b"tjgg\3\0\0\0", "GGML format"),
        (b"PK\3\4", "zip archive"),
        (b"\x1f\x8b\x08", "compressed"),
        (bytes(100), "full of zeros"),
        (b"Entry not found", "not a GGUF: it starts with b'Entry no'"),
        (b"GGUF", "cut short"),
        (b"GGUF\0\0\0\3", "big-endian"),
        (b"GGUF\1\0\0\0", "version 1"),
        (b"GGUF\4\0\0\0", "version 4"),
        (b"GGUF" + struct.pack("<IQQ", 3, 0, 0), "holds no weights"),
        (b"GGUF" + struct.pack("<IQQ", 3, 2**40, 0), "limit is 65536"),
        (ONE_KEY + struct.pack("<IIQ", 9, 8, 2**40), "items in an array"),
        (ONE_KEY + struct.pack("<IIQ", 9, 9, 1), "items of type 9"),
        (ONE_KEY + struct.pack("<IIQQ", 9, 8, 1, MAX_HEADER_BYTES), "limit of 128 MiB"),
        (b"GGUF" + struct.pack("<IQQQsIQIQ", 3, 1, 0, 1, b"t", 1, 32, 31, 0), "tensors of type 31"),
    ],
)
def test_another_kind_of_file_is_named_for_what_it_is(start, message):
    with pytest.raises(Refusal, match=f"^m.gguf .*{message}"):
        parse(start)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"general.type": "mmproj"}, "projector"),
        ({"general.type": "adapter"}, "LoRA adapter"),
        ({"general.type": "imatrix"}, "importance matrix"),
        ({"llama.block_count": 5000}, "limit is 1024"),
        ({"llama.block_count": 5}, "no weights for layer 4"),
        ({"llama.embedding_length": "wide"}, "has no llama.embedding_length"),
    ],
)
def test_a_gguf_that_is_no_usable_model_is_refused(tmp_path, metadata, message):
    with pytest.raises(Refusal, match=message):
        describe(str(tiny_models.write(tmp_path / "m.gguf", metadata=metadata)))


@pytest.mark.parametrize("length", [30, 5000, 100_000, -1])
def test_a_truncated_file_is_refused(content, length):
    with pytest.raises(Refusal, match="cut short"):
        parse(content[:length])


def fuzz(header, size, seed):
    """Runs in a process of its own, which the kernel ends if it takes too much."""
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + 32 * 2**20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    chance, refused, rounds = random.Random(seed), 0, 1000
    nodes = nodes_of(*({"name": name, "memory_gib": 8, "memory_gb_per_s": 17} for name in "ab"))
    for __ in range(rounds):
        mutant = bytearray(header)
        for __ in range(chance.randint(1, 3)):
            patch = chance.choice([bytes(4), b"\xff" * 8, bytes([chance.randrange(13)]), chance.randbytes(2)])
            start = chance.randrange(chance.choice([900, len(header)]))
            mutant[start : start + chance.choice([len(patch)] * 9 + [0])] = patch
        try:
            read = read_header(io.BytesIO(mutant).read, size, "m.gguf", with_words=True)
            model = Model.from_headers([read], "m.gguf")
            json.dumps([details(model, read), predict(request_for(WantedModel("m", "m.gguf"), model), nodes)])
        except Refusal:
            refused += 1
    assert 0.1 * rounds < refused < 0.9 * rounds


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("family", [tiny_models.hybrid_mamba, tiny_models.windowed_experts])
def test_a_mutated_header_is_planned_or_refused_within_little_memory_and_time(tmp_path, family):
    path = tiny_models.write(tmp_path / "m.gguf", family(vocabulary=260))
    header = path.read_bytes()[: gguf.GGUFReader(path).data_offset]
    process = multiprocessing.get_context("fork").Process(target=fuzz, args=(header, path.stat().st_size, 1))
    process.start()
    process.join()
    assert process.exitcode == 0
