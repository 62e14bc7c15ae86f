"""Computes the values in reference.json again, with transformers in float32.

Each case keeps its question: the prompt, the rows, the words' spans and the heads. Nothing is
imported from Heedmap. It needs the `race` extra, and prints the largest change that it made.
"""

import json
from pathlib import Path

import numpy as np
import torch
import transformers

PATH = Path(__file__).with_name("reference.json")


def rounded(values, digits):
    return np.round(values.double().numpy(), digits).tolist()


def without(text, start, end):
    """The word goes with the space before it or, at the start, with the one after it."""
    return text[: start - 1] + text[end:] if start else text[end:].removeprefix(" ")


def compute(case):
    tokenizer = transformers.AutoTokenizer.from_pretrained(case["model"])
    model = transformers.AutoModelForCausalLM.from_pretrained(
        case["model"], dtype=torch.float32, attn_implementation="eager"
    )

    def rendered(text):
        if case["raw"]:
            return text
        messages = [{"role": "user", "content": text}]
        return tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)

    def logprobs(prompt):
        logits = model(torch.tensor([prompt + answer])).logits
        return logits[0, len(prompt) - 1 : -1].log_softmax(-1)

    def effect(changed):
        kl, drop = (whole.exp() * (whole - changed)).sum(), (whole - changed)[places].sum()
        return {"kl": rounded(kl, 5), "logprob_drop": rounded(drop, 5)}

    text = rendered(case["prompt"])
    encoded = tokenizer(text, return_offsets_mapping=True)
    prompt = encoded.input_ids
    if case["given_answer"] is None:
        ids = model.generate(torch.tensor([prompt]), max_new_tokens=case["max_tokens"])
        answer = ids[0, len(prompt) :].tolist()
    else:
        answer = tokenizer(case["given_answer"]).input_ids
    whole, places = logprobs(prompt), (range(len(answer)), answer)
    case |= {"prompt_ids": prompt, "answer_ids": answer, "logprobs": rounded(whole[places], 5)}
    case["answer"] = tokenizer.decode(answer, skip_special_tokens=True)

    attention = torch.cat(model(torch.tensor([prompt + answer]), output_attentions=True).attentions)
    for row in case["attention_rows"]:
        weights = attention[row["layer"], row["head"], row["row"], : row["row"] + 1]
        row["weights"] = rounded(weights, 6)

    read, shift = attention[:, :, len(prompt) - 1 : -1].mean((0, 1, 2)), text.index(case["prompt"])
    for word in case["words"]:
        start, end = word["start"], word["end"]
        spans = enumerate(encoded.offset_mapping)
        tokens = [at for at, (a, b) in spans if a < end + shift and start + shift < b]
        word["attention"] = rounded(read[tokens].sum(), 6)
        word |= effect(logprobs(tokenizer(rendered(without(case["prompt"], start, end))).input_ids))

    size = model.config.hidden_size // model.config.num_attention_heads
    for out in case["knockouts"]:
        if model.config.model_type == "gpt2":
            projection = model.transformer.h[out["layer"]].attn.c_proj
        else:
            projection = model.model.layers[out["layer"]].self_attn.o_proj
        kept = torch.arange(model.config.hidden_size) // size != out["head"]
        with projection.register_forward_pre_hook(lambda _, inputs, kept=kept: inputs[0] * kept):
            out |= effect(logprobs(prompt))
    return case


def numbers(value):
    if isinstance(value, dict | list):
        return [
            n for v in (value.values() if isinstance(value, dict) else value) for n in numbers(v)
        ]
    return [value] if isinstance(value, int | float) else []


if __name__ == "__main__":
    before = numbers(json.loads(PATH.read_bytes()))
    with torch.no_grad():
        cases = list(map(compute, json.loads(PATH.read_bytes())))
    PATH.write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")
    print("Largest change:", np.abs(np.subtract(numbers(cases), before)).max())
