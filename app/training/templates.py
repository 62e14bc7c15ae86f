"""The chat templates that training gives to a model which has none, or none for tools."""

from heedmap.errors import InputError
from heedmap.text.chat_files import read_messages
from heedmap.text.conversation import Role
from heedmap.text.tokenizer import Tokenizer
from heedmap.training.chat_examples import is_left_out

NEW_MODEL_TEMPLATE = (
    "{% for message in messages %}<|{{ message['role'] }}|>{{ message['content'] }}<|end|>"
    "{% endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
PLAIN_TEMPLATE = (
    "{% for message in messages %}{{ message['role'] | capitalize + ':\\n' + message['content'] }}"
    "{{ eos_token if message['role'] == 'assistant' else '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ 'Assistant:\\n' }}{% endif %}"
)
"""For a finished model with no template, whose vocabulary has no tokens for the roles."""

ADDED_TEXT = "<tool_call>\n</tool_response><think>"
"""What a turn with tools or reasoning may hold beside its messages' own characters."""

# Each of these goes before a template, and turns tools into plain messages for it.
_DEFINITIONS_AS_TEXT = """\
{% if tools %}
{% set own = messages[:1] | selectattr('role', 'eq', 'system') | map(attribute='content') | list %}
{% set text = (own + tools | map('tojson') | list) | join('\\n') %}
{% set messages = [{'role': 'system', 'content': text}] + messages[own | length :] %}
{% endif %}
"""
_CALLS_AS_TEXT = """\
{% set plain = namespace(messages=[], turn=none) %}
{% for message in messages %}
{% set plain.turn = message %}
{% if message.role == 'tool' %}
{% set text = '<tool_response>\\n' + message.content + '\\n</tool_response>' %}
{% set plain.turn = {'role': 'user', 'content': text} %}
{% endif %}
{% for call in message.tool_calls or [] %}
{% set text = plain.turn.content + '\\n' if plain.turn.content else '' %}
{% set text = text + '<tool_call>\\n' + call.function | tojson + '\\n</tool_call>' %}
{% set plain.turn = {'role': 'assistant', 'content': text} %}
{% endfor %}
{% set plain.messages = plain.messages + [plain.turn] %}
{% endfor %}
{% set messages = plain.messages %}
"""
_FUNCTION = {"name": "a", "description": "b", "parameters": {"type": "object", "properties": {}}}
_ID = "a" * 9  # Mistral's templates insist on this length
_SAMPLE = {
    "tools": [{"type": "function", "function": _FUNCTION}],
    "messages": [
        {"role": "user", "content": "a"},
        {"role": "assistant", "tool_calls": [{"id": _ID, "function": {"name": "a"}}]},
        {"role": "tool", "tool_call_id": _ID, "content": "a"},
    ],
}


def tool_support(tokenizer: Tokenizer) -> str:
    """What must go before the model's template for it to write tools; nothing, if it does."""
    sample = read_messages(_SAMPLE)

    def lacks(role: Role) -> bool:
        index = [message.role for message in sample.messages].index(role)
        try:
            return is_left_out(tokenizer, sample, index)
        except InputError:  # It knows no role "tool".
            return True

    parts: dict[Role, str] = {"tool_definition": _DEFINITIONS_AS_TEXT, "tool_call": _CALLS_AS_TEXT}
    return "".join(part for role, part in parts.items() if lacks(role))
