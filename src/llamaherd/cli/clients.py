"""What to paste, to use the cluster from other programs. Each reads the key from its file, so none shows it."""

import json
import shlex
from collections.abc import Mapping

from llamaherd.scheduler.applied import ModelEntry

from .output import say
from .view import View

_MESSAGES = [{"role": "user", "content": "Hello"}]


def embeds(entry: ModelEntry) -> bool:
    return entry["report"].get("kind") == "embedding"


def default_model(models: Mapping[str, ModelEntry]) -> str | None:
    """The first that can chat, or else the first."""
    return min(models, key=lambda name: embeds(models[name]), default=None)


def draw_clients(view: View, endpoint: str | None, key_file: str) -> None:
    model = default_model(view.models)
    if not endpoint or not model:
        return
    if view.overview["gateway"].get("web_chat"):
        say(f"\nWeb chat, which asks for the key: {endpoint.removesuffix('v1')}", "bold")
    for client, lines in _lines_to_paste(endpoint, key_file, model, embeds(view.models[model])).items():
        say(f"\n# {client}", "bold")
        say(lines)


def _lines_to_paste(endpoint: str, key_file: str, model: str, embeds: bool) -> dict[str, str]:
    """Shell commands, by the client's name."""
    path, body = ("embeddings", {"input": "Hello"}) if embeds else ("chat/completions", {"messages": _MESSAGES})
    call = (
        f"embeddings.create(model={model!r}, input='Hello').data[0].embedding"
        if embeds
        else f"chat.completions.create(model={model!r}, messages={_MESSAGES}).choices[0].message.content"
    )
    file = shlex.quote(key_file)
    return {
        # As an argument, the key would be in the list of processes.
        "curl": f"sed 's/^/Authorization: Bearer /' {file} | curl -H @- {shlex.quote(f'{endpoint}/{path}')} \\\n"
        f"  -d {shlex.quote(json.dumps({'model': model, **body}, ensure_ascii=False))}",
        "Python, after pip install openai": "python3 - <<'END'\n"
        "from openai import OpenAI\n"
        f"client = OpenAI(base_url={endpoint!r}, api_key=open({key_file!r}).read())\n"
        f"print(client.{call})\n"
        "END",
        "Open WebUI": f'OPENAI_API_BASE_URL={shlex.quote(endpoint)} OPENAI_API_KEY="$(cat {file})" '
        "open-webui serve --host 127.0.0.1 --port 3000",
    }
