import subprocess
import sys

import pytest

from llamaherd.cli.piped import whole_prompt
from llamaherd.errors import Refusal


@pytest.fixture
def piped(tmp_path, monkeypatch):
    def prompt(content, argument):
        (tmp_path / "input").write_bytes(content)
        with (tmp_path / "input").open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            return whole_prompt(argument)

    return prompt


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_argument_follows_what_is_piped_in(piped, encoding):
    content = "  Café\r\n{{ 7 * 7 }}\r\n".encode(encoding)
    assert piped(content, None) == "  Café\n{{ 7 * 7 }}"
    assert piped(content, "Translate.") == "  Café\n{{ 7 * 7 }}\n\nTranslate."
    assert piped("".encode(encoding), "Translate.") == "Translate."


@pytest.mark.parametrize(
    ("content", "message"),
    [(b" \n", "empty"), (b"caf\xe9", "not Unicode"), (b"x" * (8 * 2**20 + 1), "More than 8 MiB")],
    ids=["blank", "Latin-1", "huge"],
)
def test_what_is_no_prompt_is_refused(piped, content, message):
    with pytest.raises(Refusal, match=message):
        piped(content, None)


def test_text_that_is_slow_to_come_is_waited_for(monkeypatch, capsys):
    with subprocess.Popen(["sh", "-c", "sleep 2.5; echo the diff"], stdout=subprocess.PIPE, text=True) as slow:
        monkeypatch.setattr(sys, "stdin", slow.stdout)
        assert whole_prompt("Review this.") == "the diff\n\nReview this."
    assert "Waiting for the text" in capsys.readouterr().err
