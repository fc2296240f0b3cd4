import pytest

from llamaherd.errors import Refusal
from llamaherd.models.catalog import WantedModel, lookup, wanted_models
from llamaherd.remote.host import Remote
from llamaherd.remote.store import Store

ENTRY = {"name": "chat", "source": "starter"}


def test_an_entry_needs_only_a_name_and_a_source():
    assert wanted_models([ENTRY | {"context": None}]) == [WantedModel("chat", "starter", context=None, users=1)]


def test_joiners_and_special_spaces_are_text():
    (model,) = wanted_models([{"name": "\U0001f468\u200d\U0001f3a8", "source": "at 9\u202fam.gguf"}])
    assert (len(model.name), model.source) == (3, "at 9\u202fam.gguf")


def test_every_key_is_passed_on():
    entry = {"name": "{{ é }} 'x'", "context": "8192", "users": 4, "extra_args": ["--temp", 0.2], "draft": "a/b"}
    (model,) = wanted_models([ENTRY | entry | {"plan": {"anything": 1}}])
    assert model == WantedModel("{{ é }} 'x'", "starter", 8192, 4, ("--temp", "0.2"), {"anything": 1}, "a/b")
    assert model.sources == ["starter", "a/b"]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("starter", "Make it a list"),
        (["starter"], "entry 1 is 'starter'"),
        ([{"name": "chat"}], "has no source"),
        ([ENTRY, ENTRY], "two entries named 'chat'"),
        ([ENTRY | {"contxt": 1}], "Did you mean 'context'"),
        ([ENTRY | {"name": "a\nb"}], "printable"),
        ([ENTRY | {"name": "a\u202eb"}], "printable"),
        ([ENTRY | {"name": 3.1}], "in quotes"),
        ([ENTRY | {"name": "n" * 201}], "Shorten it"),
        ([ENTRY | {"context": "8k"}], "context is '8k'"),
        ([ENTRY | {"users": 0}], "users is 0"),
        ([ENTRY | {"users": True}], "users is True"),
        ([ENTRY | {"extra_args": "--temp 0"}], "list of quoted words"),
        ([ENTRY | {"extra_args": ["--jinja", True]}], "list of quoted words"),
        ([ENTRY | {"plan": "tensor"}], "Make it a mapping"),
        ([ENTRY | {"draft": {}}], "draft is {}"),
    ],
)
def test_a_bad_entry_is_refused(value, message):
    with pytest.raises(Refusal, match=message):
        wanted_models(value)


@pytest.mark.parametrize(
    ("record", "message"), [('{"format": 2}', "newer llamaherd"), ('{"form', "aaaa.json is damaged")]
)
def test_a_record_that_cannot_be_read_is_refused(tmp_path, record, message):
    (tmp_path / "models").mkdir()
    (tmp_path / f"models/{'a' * 16}.json").write_text(record)
    with pytest.raises(Refusal, match=message):
        lookup(Store(Remote("controller"), str(tmp_path)), "starter")
