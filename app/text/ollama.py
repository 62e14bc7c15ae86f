"""What an Ollama model adds to a prompt: its SYSTEM, MESSAGE, TEMPLATE and stop tokens."""

import re
from dataclasses import replace

from heedmap.errors import InputError
from heedmap.model.ollama import OllamaModel
from heedmap.text import renderers
from heedmap.text.conversation import Conversation, Message
from heedmap.text.go_template import to_jinja
from heedmap.text.template import ChatTemplate
from heedmap.text.tokenizer_files import TokenizerParts

_NO_TEMPLATE = re.compile(r"\s*(\{\{-? *\.Prompt *-?\}\})?\s*")
_SAMPLE = Conversation((Message("system", "Be brief."), Message("user", "Hello")))


def with_defaults(conversation: Conversation, model: OllamaModel | None) -> Conversation:
    """As Ollama sends it: after the model's messages, and with its SYSTEM unless it has its own."""
    if model is None or conversation.raw:
        return conversation
    system, turns = _defaults(model)
    if conversation.system is None:
        conversation = conversation.with_system(system)
    messages, at = conversation.messages, _first_turn(conversation)
    if messages[at : at + len(turns)] == turns:
        return conversation
    return replace(conversation, messages=messages[:at] + turns + messages[at:])


def without_defaults(conversation: Conversation, model: OllamaModel | None) -> Conversation:
    """For a change of model. What the user has edited is theirs, and stays."""
    if model is None:
        return conversation
    system, turns = _defaults(model)
    if conversation.system == system:
        conversation = conversation.with_system(None)
    messages, at = conversation.messages, _first_turn(conversation)
    if messages[at:-1][: len(turns)] != turns:
        return conversation
    return replace(conversation, messages=messages[:at] + messages[at + len(turns) :])


def with_modelfile(parts: TokenizerParts, model: OllamaModel) -> TokenizerParts:
    """With the model's stop tokens and TEMPLATE.

    A template in the weights' file stays if it writes tools or reasoning, as a translation cannot.
    """
    added = {one.content: at for at, one in parts.backend.get_added_tokens_decoder().items()}
    stops = {added[stop] for stop in model.stops if stop in added}
    parts = replace(parts, end_ids=parts.end_ids | stops)
    if model.renderer:
        return replace(parts, template=parts.template or renderers.BY_NAME.get(model.renderer))
    if _NO_TEMPLATE.fullmatch(model.template):
        return parts
    start = parts.named.get("bos_token", "")
    adds_start = parts.backend.encode("").ids[:1] == [parts.start_id]
    opening = "{{ bos_token }}" if adds_start and start not in model.template else ""
    try:
        theirs = opening + to_jinja(model.template)
        sample = ChatTemplate(theirs, parts.named).render(_SAMPLE)
    except (ValueError, InputError) as error:
        cause = str(error.__cause__ if isinstance(error, InputError) else error)
        instead = "the template in its GGUF file" if parts.template else "no template"
        notice = f"The TEMPLATE of {model.name} cannot be read ({cause}), so {instead} is used."
        return replace(parts, notices=(*parts.notices, notice))
    if not re.search("tools|think", parts.template or ""):
        return replace(parts, template=theirs)
    if _render(parts) == sample:
        return parts
    notice = (
        f"Heedmap uses the chat template in the GGUF file of {model.name}. It words a prompt "
        "otherwise than the model's TEMPLATE, so Ollama may answer differently."
    )
    return replace(parts, notices=(*parts.notices, notice))


def _render(parts: TokenizerParts) -> str | None:
    try:
        return ChatTemplate(parts.template or "", parts.named).render(_SAMPLE)
    except InputError:
        return None


def _defaults(model: OllamaModel) -> tuple[str | None, tuple[Message, ...]]:
    systems = [model.system, *(one.content for one in model.messages if one.role == "system")]
    turns = tuple(Message(one.role, one.content) for one in model.messages if one.role != "system")
    return "\n\n".join(filter(None, systems)) or None, turns


def _first_turn(conversation: Conversation) -> int:
    roles = (message.role for message in conversation.messages)
    turns = (at for at, role in enumerate(roles) if role not in ("system", "tool_definition"))
    return next(turns, len(conversation.messages))
