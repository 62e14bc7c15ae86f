"""Chat templates for the formats that Ollama has in its code, and so leaves out of its files."""

NO_TOOLS = """\
{% if tools or messages | selectattr("tool_calls") | list %}
{{ raise_exception("Heedmap cannot write tools for this model of Ollama's; give its hub name") }}
{% endif %}
"""

GEMMA3 = NO_TOOLS + (
    "{{ bos_token }}{% for turn in messages %}"
    "{% if loop.first or loop.previtem.role != 'system' %}"
    "<start_of_turn>{{ 'model' if turn.role == 'assistant' else 'user' }}{{ '\\n' }}{% endif %}"
    "{{ turn.content + '\\n\\n' if turn.role == 'system' "
    "else turn.content | trim + '<end_of_turn>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<start_of_turn>model{{ '\\n' }}{% endif %}"
)


def _gemma4(without_thinking: str) -> str:
    return NO_TOOLS + (
        "{# Its reasoning ends with <channel|>. #}{{ bos_token }}"
        "{% set mark = '<|think|>\\n' if enable_thinking else '' %}"
        "{% if mark and messages[0].role != 'system' %}"
        "<|turn>system\n{{ mark }}<turn|>\n{% endif %}"
        "{% for turn in messages %}<|turn>{{ turn.role | replace('assistant', 'model') }}\n"
        "{{ mark if loop.first and turn.role == 'system' }}{{ turn.content | trim }}<turn|>\n"
        "{% endfor %}{% if add_generation_prompt %}<|turn>model\n"
        f"{{% if not mark %}}{without_thinking}{{% endif %}}{{% endif %}}"
    )


def _chatml(opening: str, content: str = "turn.content") -> str:
    return NO_TOOLS + (
        "{% for turn in messages %}<|im_start|>{{ turn.role }}\n"
        f"{{{{ {content} }}}}<|im_end|>\n{{% endfor %}}"
        f"{{% if add_generation_prompt %}}<|im_start|>assistant\n{opening}{{% endif %}}"
    )


BY_NAME = {
    "gemma4": _gemma4(""),
    "gemma4-small": _gemma4(""),
    "gemma4-large": _gemma4("<|channel>thought\n<channel|>"),
    "qwen3-vl-instruct": _chatml(""),
    "qwen3-vl-thinking": _chatml("<think>\n"),
    "qwen3.5": _chatml(
        "<think>\n{{ '' if enable_thinking else '\\n</think>\\n\\n' }}", "turn.content | trim"
    ),
}
"""By the RENDERER of a Modelfile."""
