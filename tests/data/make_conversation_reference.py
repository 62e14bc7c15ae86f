"""Writes conversation_reference.json with transformers in float32. Needs the `race` extra."""

import json
from pathlib import Path

import torch
import transformers

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
TURNS = [
    ("user", "Name a city."),
    ("assistant", "I choose Oslo."),
    ("user", "Which country?"),
]
CONVERSATIONS = [
    TURNS,
    [("system", "Be brief."), *TURNS],
    [("assistant", "\nHello 🦙 "), ("user", " Hi"), ("user", "Are you there?\n")],
]
WITHOUT_OSLO = [TURNS[0], ("assistant", "I choose."), TURNS[2]]

tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
model = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
answer = tokenizer("Norway").input_ids


def messages(turns):
    return [{"role": role, "content": content} for role, content in turns]


def ids(turns):
    return tokenizer.apply_chat_template(
        messages(turns), add_generation_prompt=True, return_dict=False
    )


@torch.no_grad()
def logprobs(turns):
    logits = model(torch.tensor([ids(turns) + answer])).logits
    return logits[0, -len(answer) - 1 : -1].log_softmax(-1)


whole, changed = logprobs(TURNS), logprobs(WITHOUT_OSLO)
reference = {
    "conversations": [{"messages": messages(turns), "ids": ids(turns)} for turns in CONVERSATIONS],
    "kl_without_oslo": (whole.exp() * (whole - changed)).sum().item(),
}
Path(__file__).with_name("conversation_reference.json").write_text(json.dumps(reference) + "\n")
