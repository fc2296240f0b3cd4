import contextlib

import pytest
from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar

from llamaherd.cli.models_file import ModelsFile, entry_for
from llamaherd.cluster.folder import Folder
from llamaherd.errors import HerdError, Refusal

LISTED = """\
# Ours
llamaherd_models:
  - name: chat  # the big one
    source: owner/big
    users: 4
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "group_vars" / "all").mkdir(parents=True)
    (tmp_path / "group_vars" / "all" / "models.yml").write_text(LISTED)
    return Folder(tmp_path)


def serve(folder, model, name=None, add=False, **settings):
    """The list as Ansible reads it afterwards."""
    models = ModelsFile(folder, unlisted=[])
    models.serve(entry_for(model, **settings), name, add)
    with models.saved():
        content = DataLoader().load_from_file(str(folder.models_file), trusted_as_template=True)
        return Templar().template(content["llamaherd_models"])


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("bartowski/Llama-3.2-3B-Instruct-GGUF:Q4_K_M", "llama-3.2-3b-instruct:q4_k_m"),
        ("https://models.example/a/Big-00001-of-00003.gguf?token=x/y", "big"),
        ("/models/My Modèl.gguf", "my model"),
        ("starter", "starter"),
    ],
)
def test_names(model, name):
    assert entry_for(model)["name"] == name


def test_a_model_replaces_the_others_unless_it_is_added(folder):
    assert [entry["name"] for entry in serve(folder, "owner/small", add=True)] == ["chat", "small"]
    assert "# the big one" in folder.models_file.read_text()
    assert serve(folder, "owner/tiny") == [{"name": "tiny", "source": "owner/tiny"}]


@pytest.mark.parametrize("model", ["chat", "owner/big"])
def test_a_listed_model_keeps_its_settings(folder, model):
    assert serve(folder, model, context=512) == [{"name": "chat", "source": "owner/big", "users": 4, "context": 512}]


@pytest.mark.parametrize("name", ["{{ 7 * 7 }}", "no", "1:30", "a: b # c"])
def test_a_name_stays_text_through_later_edits(folder, name):
    serve(folder, "owner/small", name=name)
    assert serve(folder, "owner/tiny", add=True)[0]["name"] == name


def test_a_file_from_windows_is_edited_like_any_other(folder):
    folder.models_file.write_bytes(LISTED.replace("\n", "\r\n").encode("utf-8-sig"))
    assert [entry["name"] for entry in serve(folder, "owner/small", add=True)] == ["chat", "small"]


def test_a_space_pasted_from_a_web_page_is_named(folder):
    folder.models_file.write_text(LISTED.replace("name: ", "name:\N{NO-BREAK SPACE}").replace("  # the big one", ""))
    with pytest.raises(Refusal, match="no-break spaces"):
        serve(folder, "owner/small")


@pytest.mark.parametrize("model", ["chat", "owner/big"])
@pytest.mark.parametrize("text", [LISTED, LISTED.replace("models:\n", "models:  # all\n  # first\n") + "other: 1\n"])
def test_the_last_model_can_be_dropped_and_another_listed(folder, text, model):
    folder.models_file.write_text(text)
    models = ModelsFile(folder, unlisted=[])
    assert (models.drop("absent"), models.drop(model)) == (None, "chat")
    with models.saved():
        assert DataLoader().load_from_file(str(folder.models_file))["llamaherd_models"] == []
    assert [entry["name"] for entry in serve(folder, "owner/small", add=True)] == ["small"]
    assert "# Ours" in folder.models_file.read_text()


def test_the_file_comes_back_when_serving_fails(folder):
    models = ModelsFile(folder, unlisted=[])
    models.serve(entry_for("owner/small"), None, add=False)
    with pytest.raises(HerdError), models.saved():
        raise HerdError("it does not fit")
    assert folder.models_file.read_text() == LISTED


def test_variables_in_all_yml_are_not_hidden_by_the_new_folder(tmp_path):
    (tmp_path / "group_vars").mkdir()
    (tmp_path / "group_vars" / "all.yml").write_text("gateway_port: 9000\n")
    serve(Folder(tmp_path), "owner/small")
    found = DataLoader().find_vars_files(str(tmp_path / "group_vars"), "all")
    assert {key for file in found for key in DataLoader().load_from_file(file)} == {"gateway_port", "llamaherd_models"}


def test_a_list_kept_elsewhere_is_not_overridden_silently(folder):
    (folder.path / "hosts.yml").write_text("all:\n  vars:\n    llamaherd_models: []\n")
    with pytest.raises(Refusal, match=r"is set in .*hosts\.yml"):
        serve(folder, "owner/small")


TWO = f"{LISTED}  # for the children\n  - name: small\n    source: owner/small\n    extra_args: [--temp, '0.2']\n"


def backups(folder):
    return list(folder.models_file.parent.glob("*~"))


@pytest.mark.parametrize(("name", "line"), [(None, "name: chat "), ("talk", 'name: "talk"')])
def test_naming_a_listed_model_changes_only_its_entry(folder, name, line):
    folder.models_file.write_text(TWO)
    first, second = serve(folder, "chat", name, context=3072)
    assert (first["context"], first["users"], second["extra_args"]) == (3072, 4, ["--temp", "0.2"])
    assert all(text in folder.models_file.read_text() for text in ("# for the children", "# the big one", line))
    assert not backups(folder)


def test_what_a_new_model_replaces_is_named_and_kept_with_its_mode(folder, capsys):
    folder.models_file.write_text(TWO)
    folder.models_file.chmod(0o600)
    assert serve(folder, "owner/tiny") == [{"name": "tiny", "source": "owner/tiny"}]
    (backup,) = backups(folder)
    assert backup.read_text() == TWO
    assert {file.stat().st_mode & 0o777 for file in (backup, folder.models_file)} == {0o600}
    said = capsys.readouterr().err
    assert ("This stops 'chat', 'small'." in said, str(backup) in said) == (True, True)
    serve(folder, "owner/other")
    assert backup.read_text() == TWO
    assert DataLoader().find_vars_files(str(folder.path / "group_vars"), "all") == [str(folder.models_file)]


def test_what_stop_drops_is_kept_too(folder):
    models = ModelsFile(folder, unlisted=[])
    models.drop("chat")
    with models.saved():
        assert [file.read_text() for file in backups(folder)] == [LISTED]


def test_an_edit_during_a_run_that_fails_is_not_undone(folder):
    models = ModelsFile(folder, unlisted=[])
    models.serve(entry_for("owner/small"), None, add=True)
    with contextlib.suppress(HerdError), models.saved():
        folder.models_file.write_text(TWO)
        raise HerdError("it does not fit")
    assert folder.models_file.read_text() == TWO


def test_a_new_list_with_a_token_is_private(tmp_path):
    serve(Folder(tmp_path), "https://models.example/a.gguf?token=x")
    assert Folder(tmp_path).models_file.stat().st_mode & 0o777 == 0o600
