"""What `reset --models` deletes from a store that holds other things too."""

from ansible_collections.llamaherd.cluster.plugins.plugin_utils import reset
from ansible_collections.llamaherd.cluster.plugins.plugin_utils.remote import Remote

SHORT, LONG = "0123456789ab", "0123456789abcdef"
OURS = [
    *(f"models/{LONG}/model.gguf", f"models/{LONG}.json", f"downloads/{SHORT}/model.gguf.part", f"k3s/{LONG}/k3s"),
    *(f"builds/cpu-{SHORT}.json", f"builds/cpu-{SHORT}-{SHORT}.tar", f"web-chat/{SHORT}.tar"),
    *(f"sources/{SHORT}.json", f"sources/llama.cpp-{SHORT}.tar.gz"),
]
THEIRS = {"models/mine.gguf", "downloads/film.mkv", "k3s/config.yaml", "builds/game/data.pak", "sources/linux.tar.gz"}


def test_only_our_own_files_go(tmp_path):
    for name in (*OURS, *THEIRS):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    reset.empty_folder(Remote("controller"), str(tmp_path), reset.STORE, dry_run=False)
    assert {str(file.relative_to(tmp_path)) for file in tmp_path.rglob("*") if file.is_file()} == THEIRS
