import contextlib
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from llamaherd.cli.options import Target

if TYPE_CHECKING:
    from llamaherd.cli.view import View


def run(
    target: Target,
    prompt: Annotated[str | None, Argument(help="It follows any text that is piped in. With neither: a chat.")] = None,
    model: Annotated[str | None, Option("--model", "-m", help="A served model's name, or a source to serve.")] = None,
    temperature: Annotated[
        float | None, Option(min=0, help="Default: 0 for one answer, so that it is repeatable; the model's in a chat.")
    ] = None,
) -> None:
    """Stream one answer, or chat. Brings up what is missing."""
    from llamaherd.cli.chat import NotServing
    from llamaherd.cli.piped import whole_prompt
    from llamaherd.cli.view import View, cached_connections
    from llamaherd.errors import Damaged

    folder, prompt = target.folder, whole_prompt(prompt)
    with contextlib.suppress(NotServing, Damaged):
        view = View(folder) if cached_connections(folder) or not folder.is_local else None
        if view and not view.has_unchecked_model:
            return _talk(view, model, prompt, temperature)

    from llamaherd.cli.bringup import bring_up, edited_models
    from llamaherd.cli.output import complain

    runner = target.runner
    with contextlib.ExitStack() as stack:
        if model and (folder.is_local or model not in View(folder).overview.get("plan", {}).get("models", {})):
            models, model = edited_models(runner, model, add=not folder.is_local)
            stack.enter_context(models.saved())
        if incomplete := bring_up(runner):
            complain(str(incomplete))
    return _talk(View(folder), model, prompt, temperature)


def _talk(view: "View", model: str | None, prompt: str | None, temperature: float | None) -> None:
    from llamaherd.cli.chat import Chat, NotServing
    from llamaherd.cli.clients import default_model, embeds
    from llamaherd.cli.foreground import serving_here
    from llamaherd.errors import HerdError, Refusal

    name = view.find_model(model) if model else default_model(view.models)
    if not name or not view.is_in_place:
        raise NotServing("No model is served. Name one with --model.")
    if embeds(view.models[name]):
        raise Refusal(f"{name!r} gives embeddings and cannot chat. Name another model with --model.")
    context = view.models[name]["report"]["context"]
    with serving_here(view) if view.folder.is_local else contextlib.nullcontext():
        chat = Chat(
            view.private_endpoint, view.api_key, name, context, 0 if prompt and temperature is None else temperature
        )
        try:
            chat.converse() if prompt is None else chat.answer(prompt)
        except HerdError as error:
            from llamaherd.cli.health import recent_failures

            raise type(error)("\n".join([str(error), *recent_failures(view.folder, name)])) from None
