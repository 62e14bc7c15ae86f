"""Writes transformers' ids for chat_cases.py: python -m tests.text.make_chat_reference"""

import json

from transformers import AutoTokenizer

from tests.model.sample_tokenizers import SMOL
from tests.text.chat_cases import ANSWERED, FOLDER, PROMPTS, TEMPLATES

tokenizer = AutoTokenizer.from_pretrained(SMOL)


def ids(template, case, prompting):
    return tokenizer.apply_chat_template(
        case["messages"],
        case.get("tools"),
        chat_template=TEMPLATES[template],
        add_generation_prompt=prompting,
        enable_thinking=case.get("enable_thinking", False),
        return_dict=False,
    )


reference = {
    template: {name: ids(template, case, True) for name, case in PROMPTS.items()}
    for template in TEMPLATES
}
reference["answered"] = {name: ids("json", case, False) for name, case in ANSWERED.items()}
(FOLDER / "reference.json").write_text(json.dumps(reference) + "\n")
