import pytest

from llamaherd.errors import Refusal
from llamaherd.planning.hardware_file import dump, parse

CLEAN = """\
link: {mbit: 1000, rtt_ms: 0.3}
nodes:
  - {name: pi, memory_gib: 8, cores: 4, memory_gb_per_s: 17}
  - name: tower
    memory_gib: 32
    memory_gb_per_s: 45
    gpus:
      - {backend: cuda, memory_gib: 12, memory_gb_per_s: 360}
      - {backend: vulkan, memory_gib: 8, memory_gb_per_s: 256}
      - {backend: cuda, shared_memory: true}
"""


def read(text):
    return parse(text.encode(), "hardware.yml")


def test_devices_get_llama_cpps_names_and_a_shared_gpu_has_no_pool_of_its_own():
    devices = read(CLEAN)[1].devices
    assert [(it.name, it.pool[1]) for it in devices] == [
        ("CPU", "CPU"),
        ("CUDA0", "CUDA0"),
        ("Vulkan0", "Vulkan0"),
        ("CUDA1", "CPU"),
    ]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace(" ", "\N{NO-BREAK SPACE}").encode(),  # as copied from a web page
        CLEAN.replace("32", '"32"').replace("cuda", "CUDA").replace("1000", "1e3").replace("true", "Yes").encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(content):
    assert parse(content, "hardware.yml") == read(CLEAN)


@pytest.mark.parametrize("name", ["no", "01", "1.10"])
def test_a_name_stays_text(name):
    assert read(CLEAN.replace("name: pi", f"name: {name}"))[0].name == name


def test_a_saved_file_gives_the_same_nodes_back():
    assert read(dump(read(CLEAN))) == read(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("memory_gib: 32", "memory_gb: 32", "node 2 has the unknown key 'memory_gb'. Did you mean 'memory_gib'"),
        ("memory_gib: 32", "memory_gib: 32 GB", "memory_gib is '32 GB'"),
        ("memory_gib: 32", "memory_gib: -1", "above 0"),
        ("memory_gib: 32", "memory_gib: 32\n    memory_gib: 16", "appears twice"),
        (", memory_gb_per_s: 17", "", "node 1 needs one value for memory_gb_per_s"),
        ("name: pi", "name: tower", "2 nodes named 'tower'"),
        ("vulkan", "vulcan", "Did you mean 'vulkan'"),
        ("nodes:", "nodes: [", "not valid YAML"),
        (CLEAN, "", "has 0 nodes"),
        ("link", "#" * 2**20, "larger than 1 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files(old, new, message):
    with pytest.raises(Refusal, match=message):
        read(CLEAN.replace(old, new))


def test_several_merges_mean_what_yaml_says():
    merged = read("""
nodes:
  - &worker {name: a, memory_gib: 8, memory_gb_per_s: 17}
  - &small {name: b, memory_gib: 4, memory_gb_per_s: 5, cores: 2}
  - {<<: [*worker, *small], name: c}
""")
    assert merged[2:] == read("nodes: [{name: c, memory_gib: 8, memory_gb_per_s: 17, cores: 2}]")
    with pytest.raises(Refusal, match="<< takes a mapping"):
        read("nodes: [{<<: worker, name: c, memory_gib: 8, memory_gb_per_s: 17}]")
