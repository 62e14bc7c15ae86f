"""Regenerate reference.json with transformers in float32, from the repository's root:

pip install -e '.[race]' && python -m tests.why.make_reference

Words are found here by a plain pattern, and every edited prompt is spelled out.
"""

import json
import re
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

RULES = ("You work at a bike shop.", "The shop is closed on Mondays.", "A repair takes three days.")
QUESTION = "How many days does a repair take?"
STORE = "When Mary and John went to the store, John gave a drink to"
STATUE = "The Statue of Liberty stands in the city of"
ANSWER_TOKENS = 8


class Peer:
    def __init__(self, name):
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)

    def ids(self, text):
        return self.tokenizer(text, add_special_tokens=False).input_ids

    def chat(self, question, system=None):
        turns = [{"role": "system", "content": system}] if system is not None else []
        turns.append({"role": "user", "content": question})
        return self.tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)

    @torch.no_grad()
    def rows(self, prompt, text, hidden=()):
        """The log-probabilities at each token of `text` after `prompt`."""
        ids = self.ids(prompt) + self.ids(text)
        seen = torch.ones(len(ids), len(ids)).tril().bool()
        seen[:, hidden] = False
        mask = torch.where(seen | torch.eye(len(ids)).bool(), 0.0, -torch.inf)[None, None]
        logits = self.model(torch.tensor([ids]), attention_mask=mask).logits
        return logits[0, len(self.ids(prompt)) - 1 : -1].double().log_softmax(-1)

    def logprob(self, prompt, text, hidden=()):
        rows = self.rows(prompt, text, hidden)
        return sum(row[token] for row, token in zip(rows, self.ids(text), strict=True))

    def margin(self, prompt, text, rival=None, hidden=()):
        own = self.logprob(prompt, text, hidden)
        other = self.logprob(prompt, rival, hidden) if rival else (1 - own.exp()).log()
        return (own - other).item()

    def write(self, prompt):
        ids = torch.tensor([self.ids(prompt)])
        written = self.model.generate(ids, max_new_tokens=ANSWER_TOKENS, do_sample=False)
        return self.tokenizer.decode(written[0, ids.shape[1] :], skip_special_tokens=True)


def deletions(text):
    """The text without each word, and the space that would be left over."""
    for word in re.finditer(r"\w+", text):
        before, after = text[: word.start()], text[word.end() :]
        yield word[0], before.removesuffix(" ") + after if before else after.removeprefix(" ")


def store():
    peer = Peer("openai-community/gpt2")

    def margin(text, hidden=()):
        return peer.margin(peer.tokenizer.bos_token + text, " Mary", " John", hidden)

    return {
        "prompt": STORE,
        "margin": margin(STORE),
        "without": [[word, margin(rest)] for word, rest in deletions(STORE)],
        "without_johns": margin("When Mary and went to the store, gave a drink to"),
        "mary_hidden": margin(STORE, [2]),
    }


def shop(peer):
    system = " ".join(RULES)
    prompt = peer.chat(QUESTION, system)
    answer = peer.write(prompt)
    opening = answer[: answer.index(" three")]
    edited = [(word, peer.chat(QUESTION, rest)) for word, rest in deletions(system)]
    edited += [(word, peer.chat(rest, system)) for word, rest in deletions(QUESTION)]
    whole, instructions = peer.rows(prompt, answer + "<|im_end|>"), []
    for rule in RULES:
        shorter = peer.chat(QUESTION, " ".join(other for other in RULES if other != rule))
        changed = peer.rows(shorter, answer + "<|im_end|>")
        kl = (whole.exp() * (whole - changed)).sum().item()
        margin, fresh = peer.margin(shorter + opening, " three"), peer.write(shorter)
        instructions.append({"text": rule, "kl": kl, "margin": margin, "answer_without": fresh})
    return {
        "system": system,
        "prompt": QUESTION,
        "answer": answer,
        "margin": peer.margin(prompt + opening, " three"),
        "without": [[word, peer.margin(text + opening, " three")] for word, text in edited],
        "instructions": instructions,
    }


def kenya(peer):
    """A point after an echo of the request."""
    whole, shorter = (peer.chat(f"What is the capital of{end}?") for end in (" Kenya", ""))
    return {
        "margin": peer.margin(whole + "The capital of Kenya is", " Nairobi"),
        "without": peer.margin(shorter + "The capital of Kenya is", " Nairobi"),
        "without_echo": peer.margin(shorter + "The capital of is", " Nairobi"),
        "answer_without": peer.write(shorter),
    }


def whole_texts(peer):
    years = (" 1918", " 1945", " 1919")
    return {
        "statue": peer.margin(STATUE, " Paris", " New Delhi"),
        "no_statue": peer.margin(STATUE.replace(" Statue", ""), " Paris", " New Delhi"),
        "years": {y: peer.logprob("The war ended in the year", y).exp().item() for y in years},
    }


if __name__ == "__main__":
    smol = Peer("HuggingFaceTB/SmolLM2-135M-Instruct")
    found = {"store": store(), "shop": shop(smol), "kenya": kenya(smol), **whole_texts(smol)}
    Path(__file__).with_name("reference.json").write_text(json.dumps(found) + "\n")
