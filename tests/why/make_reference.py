"""Regenerate reference.json with transformers in float32, from the repository's root:

pip install -e '.[race]' && python -m tests.why.make_reference

Words are found here by a plain pattern, and every edited prompt is spelled out.
"""

import json
import re
from collections import defaultdict
from pathlib import Path

import torch
from transformers import AttentionInterface, AttentionMaskInterface, AutoTokenizer
from transformers.masking_utils import eager_mask

from tests.engine.make_gradient_reference import apply_other_rules, load, make_attention

RULES = ("You work at a bike shop.", "The shop is closed on Mondays.", "A repair takes three days.")
QUESTION = "How many days does a repair take?"
STORE = "When Mary and John went to the store, John gave a drink to"
ANSWER_TOKENS = 8


class Peer:
    def __init__(self, name):
        self.tokenizer, self.model = AutoTokenizer.from_pretrained(name), load(name)
        AttentionInterface.register("rules", make_attention(True, defaultdict(list)))
        AttentionMaskInterface.register("rules", eager_mask)
        self.with_rules = load(name, "rules")
        apply_other_rules(self.with_rules)

    def ids(self, text):
        return self.tokenizer(text, add_special_tokens=False).input_ids

    def words(self, text, typed):
        """The tokens of each word of these parts of `text`."""
        spans = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        for part in typed:
            for word in re.finditer(r"\w+", part):
                start, end = (text.index(part) + at for at in word.span())
                offsets = enumerate(spans.offset_mapping)
                yield word[0], [at for at, (a, b) in offsets if a < end and start < b]

    @torch.no_grad()
    def logits(self, prompt, answer, hidden=()):
        count = len(prompt + answer)
        seen = torch.ones(count, count).tril().bool()
        seen[:, hidden] = False
        mask = torch.where(seen | torch.eye(count).bool(), 0.0, -torch.inf)[None, None]
        logits = self.model(torch.tensor([prompt + answer]), attention_mask=mask).logits
        return logits[0, len(prompt) - 1 : -1].double()

    def generate(self, prompt):
        ids = self.model.generate(
            torch.tensor([prompt]), max_new_tokens=ANSWER_TOKENS, do_sample=False
        )
        return ids[0, len(prompt) :].tolist()

    def relevance(self, prompt, answer, margin, words):
        table = self.model.get_input_embeddings().weight.detach()
        rows = table[prompt + answer].clone().requires_grad_()
        logits = self.with_rules(inputs_embeds=rows[None], use_cache=False).logits[0]
        (gradient,) = torch.autograd.grad(margin(logits[len(prompt) - 1 : -1].double()), rows)
        expected = logits.detach().softmax(-1) @ table
        return [
            ((gradient[own] * rows[own]).sum() - gradient[own[0]] @ expected[own[0] - 1]).item()
            for _, own in words
        ]

    def explain(self, prompt, answer, margin, words, token, without_last=None):
        reruns = [self.logits(prompt, answer, own) for _, own in words]
        if without_last:
            reruns[-1] = self.logits(without_last, answer)
        whole = margin(self.logits(prompt, answer)).item()
        return {
            "margin": whole,
            "words": [text for text, _ in words],
            "relevance": self.relevance(prompt, answer, margin, words),
            "effects": [whole - margin(logits).item() for logits in reruns],
            "winners": [self.tokenizer.decode(logits[token].argmax()) for logits in reruns],
            "chances": [logits[token].softmax(-1)[answer[token]].item() for logits in reruns],
        }


def log_odds(answer, tokens):
    def margin(logits):
        chances = torch.stack([logits[at].softmax(-1)[answer[at]] for at in tokens])
        return (chances.log() - (1 - chances).log()).sum()

    return margin


def store():
    peer = Peer("openai-community/gpt2")
    text = peer.tokenizer.bos_token + STORE
    prompt, answer, (rival,) = peer.ids(text), peer.ids(" Mary"), peer.ids(" John")
    words = list(peer.words(text, [STORE]))
    shorter = peer.ids(text.removesuffix(" to"))
    found = peer.explain(prompt, answer, lambda x: x[0, answer[0]] - x[0, rival], words, 0, shorter)
    both = peer.logits(prompt, answer, [own[0] for word, own in words if word == "John"])[0]
    return found | {"prompt": STORE, "without_johns": (both[answer[0]] - both[rival]).item()}


def shop():
    peer = Peer("HuggingFaceTB/SmolLM2-135M-Instruct")

    def chat(rules):
        turns = [{"role": "system", "content": rules}, {"role": "user", "content": QUESTION}]
        return peer.tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)

    system = " ".join(RULES)
    prompt = peer.ids(chat(system))
    answer = peer.generate(prompt)
    three = answer.index(peer.ids(" three")[0])
    words = list(peer.words(chat(system), [system, QUESTION]))
    whole = peer.logits(prompt, answer).log_softmax(-1)
    takes = [at for at, token in enumerate(prompt + answer) if [token] == peer.ids(" takes")]
    instructions = []
    for rule in RULES:
        shorter = peer.ids(chat(" ".join(other for other in RULES if other != rule)))
        changed = peer.logits(shorter, answer).log_softmax(-1)
        fresh = peer.tokenizer.decode(peer.generate(shorter), skip_special_tokens=True)
        kl = (whole.exp() * (whole - changed)).sum().item()
        instructions.append({"text": rule, "kl": kl, "answer_without": fresh})
    return {
        "system": system,
        "prompt": QUESTION,
        "answer": peer.tokenizer.decode(answer, skip_special_tokens=True),
        "three": three,
        "one token": peer.explain(prompt, answer, log_odds(answer, [three]), words, three),
        "whole": peer.explain(prompt, answer, log_odds(answer, range(len(answer))), words, three),
        "without_any_takes": log_odds(answer, [three])(peer.logits(prompt, answer, takes)).item(),
        "instructions": instructions,
    }


if __name__ == "__main__":
    found = json.dumps({"store": store(), "shop": shop()})
    Path(__file__).with_name("reference.json").write_text(found + "\n")
