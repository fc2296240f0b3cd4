import csv
import io
import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llamaherd.batch.prompt_files import LONGEST_LINE
from llamaherd.batch.prompts import preview, read_requests
from llamaherd.batch.task import Task, job_entry
from llamaherd.errors import Refusal
from llamaherd.models.catalog import WantedModel
from llamaherd.node.job.answers import output_record
from llamaherd.scheduler.replica import Served

PROMPTS = ["Hello, café", "Why; and how?"]
MODEL = WantedModel("chat", "owner/repo")


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_requests(tmp_path / name, **options))

    return read


def texts(requests):
    return [request["body"]["messages"][-1]["content"] for request in requests]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "Hello, café\nWhy; and how?\n"),
        ("a.txt", "\ufeff\r\n Hello, café \r\n\r\nWhy; and how?"),
        ("a", "Hello, café\rWhy; and how?\r"),
        ("a.jsonl", '\ufeff{"prompt": "Hello, café"}\r\n\r\n\ufeff{"prompt": "Why; and how?"}'),
        ("a.ndjson", '{"prompt": "Hello, café"}\n{"messages": [{"role": "user", "content": "Why; and how?"}]}'),
        ("a.csv", 'prompt\n"Hello, café"\nWhy; and how?\n'),
        ("a.csv", 'Prompt\r\nHello, café\r\n"Why; and how?"\r\n'),
        ("a.CSV", '\ufeffsep=;\r\nMy prompts;;\r\n;;\r\nn; PROMPT ;\r\n1;Hello, café;\r\n;;\r\n2;"Why; and how?";\r\n'),
        ("a.csv", 'topic, prompt, note\nx, "Hello, café", y\nx, Why; and how?,\n'),
        ("a.tsv", "n\tprompt\n1\tHello, café\n2\tWhy; and how?\n"),
    ],
)
def test_every_way_of_saving_gives_the_same_requests(read, name, content):
    assert read(name, content) == [
        {"custom_id": f"request-{n}", "url": "/v1/chat/completions", "body": {"messages": [message]}}
        for n, message in enumerate(({"role": "user", "content": text} for text in PROMPTS), 1)
    ]


@given(
    st.lists(st.text('ab ,;|"\t\né\u2028', min_size=1).filter(str.strip), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from([["prompt"], ["note", "prompt"]]),
)
def test_what_a_csv_writer_wrote_is_read_back(tmp_path_factory, prompts, delimiter, columns):
    text, path = io.StringIO(), tmp_path_factory.getbasetemp() / "written.csv"
    csv.writer(text, delimiter=delimiter).writerows([columns, *([*columns[:-1], prompt] for prompt in prompts)])
    path.write_bytes(text.getvalue().encode())
    try:
        assert texts(read_requests(path)) == prompts
    except Refusal as doubt:
        assert "each of those looks like a row" in str(doubt)  # noqa: PT017


@pytest.mark.parametrize(
    "lines",
    [
        ["Define: quick, prompt, fast", "Define: big, large, huge", "Define: cold, icy, cool"],
        ["[1] is what kind of mark?", "prompt"],
        ["{x} is a set. Of what?", '"Hello', 'there"'],
    ],
)
def test_every_line_of_a_text_is_a_prompt(read, lines):
    assert texts(read("a.txt", "\n".join(lines))) == lines


def test_a_cell_stays_as_it_was_written_and_a_column_may_be_a_setting(read):
    first, second = read("a.csv", 'prompt,Temperature,n\n"    if x:\n        y, z\n",5E-01,1\n  indented,,2\n')
    assert texts([first, second]) == ["    if x:\n        y, z\n", "  indented"]
    assert [{**it["body"], "messages": 0} for it in (first, second)] == [
        {"temperature": 0.5, "messages": 0},
        {"messages": 0},
    ]


def test_the_preview_shows_the_first_prompt_and_what_is_passed_over(tmp_path):
    (tmp_path / "a.csv").write_text("My prompts\ntopic, prompt, system\nx, Name red, green and blue\n")
    assert preview(tmp_path / "a.csv") == [
        "The first prompt is read as system: 'green and blue', user: 'Name red'",
        "The header is row 2, and what is above it is passed over.",
        "Columns that are passed over: topic.",
    ]


def test_ids_and_settings_are_kept(read):
    lines = [
        {"custom_id": "a", "url": "/v1/completions", "body": {"model": "gpt", "prompt": "x", "stream": True}},
        {"id": 7, "prompt": "y", "temperature": 0, "max_tokens": 3},
    ]
    assert read("a.jsonl", "\n".join(map(json.dumps, lines)), max_tokens=9) == [
        {"custom_id": "a", "url": "/v1/completions", "body": {"prompt": "x", "max_tokens": 9}},
        {
            "custom_id": "7",
            "url": "/v1/chat/completions",
            "body": {"temperature": 0, "max_tokens": 3, "messages": [{"role": "user", "content": "y"}]},
        },
    ]
    (request,) = read("a.csv", "Custom ID,prompt,System\n007,x,Be brief.")
    assert request["custom_id"] == "007"
    assert [message["content"] for message in request["body"]["messages"]] == ["Be brief.", "x"]


def test_numbers_as_text_and_roles_as_typed_are_understood(read):
    typed = {"messages": [{"role": " User", "content": "x"}], "temperature": "0.5", "max_tokens": "12", "stop": "1"}
    clean = {"messages": [{"role": "user", "content": "x"}], "temperature": 0.5, "max_tokens": 12, "stop": "1"}
    assert read("a.jsonl", json.dumps(typed))[0]["body"] == clean


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"prompt": "x"}\n\n{"prompt": "y"', "line 3: this is not valid JSON"),
        ("a.json", '[{"prompt": "x"}]', "line 1: this is a JSON array"),
        ("a.jsonl", '{"prompt": "x"}\n"y"', "line 2: this is not a JSON object"),
        ("a.jsonl", '{"prompt": "x", "temperature": "0,5"}', "line 1: temperature is '0,5'"),
        ("a.jsonl", '{"messages": [{"role": "user.", "content": "x"}]}', "line 1: a role is 'user.'"),
        ("a.jsonl", '{"prompt": "x", "temperature": NaN}', "line 1: this is not valid JSON"),
        pytest.param("a.jsonl", '{"a":' * 100000, "line 1: this is not valid JSON", id="deep"),
        ("a.jsonl", '{"question": "x"}', "line 1: it has no prompt, messages or body, only question"),
        ("a.jsonl", '{"prompt": ["x"]}', "line 1: the prompt is empty or not text"),
        ("a.jsonl", '{"messages": "x"}', "line 1: messages must be a list"),
        ("a.jsonl", '{"url": "/slots", "body": {}}', "line 1: the url is '/slots'"),
        ("a.jsonl", '{"body": {"prompt": "x"}}', "line 1: the body has no messages"),
        ("a.jsonl", '{"id": 1, "prompt": "x"}\n{"id": "1", "prompt": "y"}', "line 2: the id '1' is also on line 1"),
        ("a.csv", "```csv\nprompt\nx\n```", "line 1: this is a Markdown code fence"),
        ("a.csv", "question\nx\n", "row 1: no column is called prompt, only 'question'"),
        ("a.csv", "prompt,Prompt\nx,y\n", "row 1: two columns"),
        ("a.csv", 'id,prompt\n1,"two\nlines"\n2,Hello, you\n', "row 3: it has more cells than the header"),
        ("a.csv", 'id,prompt\n1,x\n2,"open\n3,y\n', "row 3: its quotes do not match"),
        ("a.csv", "id,prompt\n1,\n", "row 2: the prompt is empty"),
        ("a.csv", 'id,prompt\n1,"two\nlines"\n\n2,\n', "row 4: the prompt is empty"),
        ("a.csv", "id;Question;topic\n1;x;y\n", "only 'id', 'Question', 'topic'"),
        (
            "a.csv",
            "id,prompt,system\n1,Name red, green and blue things\n2,Hi,Be brief",
            "row 2: its prompt seems to go on",
        ),
        (
            "a.csv",
            "id,prompt,system\n1,Name red,green and blue things\n2,Hi",
            "row 3: it has 2 cells, but the header has 3",
        ),
        ("a.csv", 'id,prompt\n1, "Hello"\n', "row 2: there is a space before the quote"),
        (
            "a.tsv",
            'id\tprompt\n1\t"Hello there\n2\tb\n3\tHe is 5 ft 6"\n',
            "row 2: a quote opens there and closes 2 lines on",
        ),
        ("a.csv", 'id,prompt\n1,"Hello there\n2,b\n3,He is 5 ft 6"\n', "row 2: a quote opens there"),
        ("a.csv", "1,Define quick\n2,prompt\n3,Define cold\n", "row 1: it is as wide as the header, which is row 2"),
        ("a.csv", "prompt;temperature\nx;0,5\n", "row 2: temperature is '0,5'"),
        ("a.csv", "prompt,system,System\nx,y,z\n", "two columns are called system"),
        ("a.jsonl", '{"prompt": "hi", "messages": [{"role": "system", "content": "x"}]}', "both a prompt and messages"),
        ("a.jsonl", '{"prompt": "hi", "body": {"messages": [{"role": "user"}]}}', "a body, and prompt beside it"),
        ("a.jsonl", '{"prompt": "a", "prompt": "b"}', "line 1: the key 'prompt' appears twice"),
        ("a.txt", '[\n  "a",\n  "b"\n]', "line 1: this is a JSON array"),
        ("a.txt", '["a", "b"]', "line 1: this is a JSON array"),
        ("a.txt", '{"prompt": "a"}', r"line 1: this is JSON. Name the file \.jsonl"),
        ("a.txt", "id,prompt\n1,a", r"line 1: this is the header of a table. Name the file \.csv"),
        ("a.rtf", "{\\rtf1\\ansi\nHello}", "an RTF document"),
        ("a.xlsx", b"PK\3\4\x14\0", r"such as \.xlsx"),
        ("a.txt", "x".encode("utf-16"), "UTF-16"),
        ("a.txt", "x\ncafé".encode("cp1252"), "line 2: this is not UTF-8"),
        ("a.txt", "x".encode("utf-16-le"), "line 1: this is not UTF-8"),
        pytest.param("a.txt", "x" * (LONGEST_LINE + 1), "line 1: it is longer than 16 MiB", id="long"),
        ("a.txt", "\n \n", "holds no prompt"),
    ],
)
def test_a_refusal_names_the_line(read, name, content, message):
    with pytest.raises(Refusal, match=message):
        read(name, content)


@pytest.fixture
def task(tmp_path):
    (tmp_path / "in.txt").write_text("\n".join(PROMPTS))
    return Task.read(tmp_path / "in.txt", tmp_path / "out.jsonl", 0, MODEL)


def test_a_batch_is_named_by_its_prompts_and_model(task, tmp_path):
    (tmp_path / "in.csv").write_text("\n".join(["prompt", *PROMPTS]))

    def name(max_tokens=0, model=MODEL):
        return Task.read(tmp_path / "in.csv", tmp_path / "other", max_tokens, model).batch

    assert name() == name(model=replace(MODEL, name="renamed", context=512)) == task.batch
    assert len({task.batch, name(max_tokens=5), name(model=replace(MODEL, source="owner/other"))}) == 3


def test_only_a_missing_or_empty_output_is_written_to(task, tmp_path):
    output = tmp_path / "out.jsonl"
    lines = [json.dumps(output_record(task.batch, n, "x", 200, {})) + "\n" for n in (1, 2)]
    assert not task.is_done()
    output.touch()
    assert not task.is_done()
    output.write_text("".join(lines))
    assert task.is_done()
    for content in (lines[0], "my notes\nof two lines\n", "".join(lines).replace(task.batch, "0" * 12)):
        output.write_text(content)
        with pytest.raises(Refusal, match="is not the whole result"):
            task.is_done()
    for path in (task.input, tmp_path, tmp_path / "nowhere" / "out.jsonl"):
        with pytest.raises(Refusal, match="another file"):
            replace(task, output=str(path)).is_done()


def test_requests_must_suit_the_kind_of_model(task, tmp_path):
    chat, embedder = (Served("m", 512, [], kind=kind) for kind in ("chat", "embedding"))
    task.check_model(chat)
    with pytest.raises(Refusal, match="'m' is an embedding model, and no request"):
        task.check_model(embedder)
    (tmp_path / "in.jsonl").write_text('{"url": "/v1/embeddings", "body": {"input": "x"}}')
    task = replace(task, input=str(tmp_path / "in.jsonl"))
    task.check_model(embedder)
    with pytest.raises(Refusal, match="'m' is no embedding model, and every request"):
        task.check_model(chat)


def test_a_job_takes_a_listed_model_without_its_service_pins():
    entries = [{"name": "a", "source": "o/a"}, {"name": "b", "source": "o/b", "plan": {"slots": 2, "split": "layer"}}]
    assert job_entry(entries, "", 0)["source"] == "o/a"
    assert job_entry(entries, "b", 512).items() >= {"source": "o/b", "context": 512, "plan": {"split": "layer"}}.items()
    assert job_entry(entries, "https://example.org/c.gguf?token=secret", 0)["name"] == "c.gguf"
