"""Writes analysis_reference.json with transformers in float32. Needs the `race` extra.

It imports nothing from Heedmap, and every edited prompt is spelled out.
"""

import json
from pathlib import Path

import torch
import transformers

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
model = transformers.AutoModelForCausalLM.from_pretrained(
    NAME, dtype=torch.float32, attn_implementation="eager"
)


def chat(text, system=None):
    turns = [{"role": "system", "content": system}] if system else []
    turns.append({"role": "user", "content": text})
    return tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_dict=False)


def generate(prompt, count):
    ids = model.generate(torch.tensor([prompt]), max_new_tokens=count, do_sample=False)
    return ids[0, len(prompt) :].tolist()


def logprobs(prompt, answer, mask=None):
    logits = model(torch.tensor([prompt + answer]), attention_mask=mask).logits
    return logits[0, len(prompt) - 1 : -1].log_softmax(-1)


def effects(prompt, answer, edited):
    whole, places = logprobs(prompt, answer), (range(len(answer)), answer)
    results = {}
    for name, other in edited.items():
        changed = logprobs(other, answer)
        results[name] = {
            "kl_per_token": (whole.exp() * (whole - changed)).sum(-1).tolist(),
            "logprob_per_token": changed[places].tolist(),
        }
    return {"answer_ids": answer, "logprobs": whole[places].tolist(), "effects": results}


def inside(prompt, answer):
    """The logit lens, and the mean attention of the answer's rows, raw and weighted by value."""
    residuals, values = [], []
    hooks = []
    for layer in model.model.layers:
        hooks.append(layer.register_forward_hook(lambda _, __, out: residuals.append(out[0])))
        projection = layer.self_attn.v_proj
        hooks.append(projection.register_forward_hook(lambda _, __, out: values.append(out[0])))
    attention = torch.cat(model(torch.tensor([prompt + answer]), output_attentions=True).attentions)
    for hook in hooks:
        hook.remove()

    rows, config = slice(len(prompt) - 1, -1), model.config
    lens = model.lm_head(model.model.norm(torch.stack(residuals)[:, rows])).log_softmax(-1)
    norms = torch.stack(values).unflatten(-1, (config.num_key_value_heads, -1)).norm(dim=-1)
    group = config.num_attention_heads // config.num_key_value_heads
    weighted = attention * norms.repeat_interleave(group, -1).transpose(1, 2)[:, :, None]
    weighted /= weighted.sum(-1, keepdim=True)
    return {
        "lens_logprobs": lens[:, range(len(answer)), answer].tolist(),
        "lens_top_ids": lens.argmax(-1).tolist(),
        "attention": attention[:, :, rows].mean((0, 1, 2)).tolist(),
        "value_weighted": weighted[:, :, rows].mean((0, 1, 2)).tolist(),
    }


def gravity():
    prompt = chat("Explain gravity simply.")
    answer = generate(prompt, 16)
    texts = (
        *("Explain gravity rigorously.", "Explain gravity.", "Explain."),
        *("Explain gravity simply", " Explain gravity simply.", "Explain gravity simply. "),
        *("explain gravity simply.", "Explain gravity  simply."),
    )
    return (
        effects(prompt, answer, {text: chat(text) for text in texts})
        | inside(prompt, answer)
        | {"fresh_answers": {text: generate(chat(text), 16) for text in texts[:2]}}
    )


def repeated_fact():
    texts = (
        "My cat is. I love Felix. What is my cat called?",
        "My cat is Felix. I love. What is my cat called?",
        "My cat is. I love. What is my cat called?",
    )
    prompt = chat("My cat is Felix. I love Felix. What is my cat called?")
    answer = tokenizer.encode("Your cat is called Felix.")
    return effects(prompt, answer, {text: chat(text) for text in texts})


def hiding():
    """Hidden tokens keep their places, and an attention mask lets only themselves read them."""
    cases = {
        "chat": (chat("My cat is Felix. I love Felix. What is my cat called?"), "It is Felix."),
        "raw": (tokenizer.encode("Nina did not win the race, so she felt very"), " sad."),
    }
    results = {}
    for name, words in (("chat", ["Felix", "love"]), ("raw", ["Nina", "not", "felt", "very"])):
        prompt, answer = cases[name][0], tokenizer.encode(cases[name][1])
        whole = logprobs(prompt, answer)
        for word in words:
            pieces = tokenizer.encode(word if word == "Nina" else f" {word}")
            starts = [at for at in range(len(prompt)) if prompt[at : at + len(pieces)] == pieces]
            readable = torch.ones((len(prompt) + len(answer),) * 2, dtype=torch.bool).tril()
            readable[:, [at + piece for at in starts for piece in range(len(pieces))]] = False
            mask = torch.where(readable.fill_diagonal_(True), 0, -torch.inf)[None, None]
            changed = logprobs(prompt, answer, mask)
            results[word] = (whole.exp() * (whole - changed)).sum(-1).tolist()
    return results


def system_prompt():
    prompt = chat("Say hello.", "Speak French.")
    edited = {system: chat("Say hello.", system) for system in ("French.", "Speak.")}
    return effects(prompt, generate(prompt, 4), edited)


if __name__ == "__main__":
    with torch.no_grad():
        cases = {case.__name__: case() for case in (gravity, repeated_fact, system_prompt, hiding)}
    rounded = json.loads(json.dumps(cases), parse_float=lambda text: round(float(text), 6))
    lines = (f"{json.dumps(name)}: {json.dumps(case)}" for name, case in rounded.items())
    target = Path(__file__).with_name("analysis_reference.json")
    target.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
