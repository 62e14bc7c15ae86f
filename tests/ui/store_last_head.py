"""Write tests/data/last-head.json: the one attention row that reference.json lacks for the window.

Needs torch and transformers.
"""

import json
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

DATA = Path(__file__).parents[1] / "data"

case = json.loads((DATA / "reference.json").read_text(encoding="utf-8"))[0]
ids = case["prompt_ids"] + case["answer_ids"]
model = AutoModelForCausalLM.from_pretrained(
    case["model"], dtype=torch.float32, attn_implementation="eager"
)
with torch.no_grad():
    layers = model(torch.tensor([ids]), output_attentions=True).attentions
row = {
    "layer": len(layers) - 1,
    "head": layers[-1].shape[1] - 1,
    "row": len(ids) - 1,
    "weights": [round(weight, 6) for weight in layers[-1][0, -1, -1].tolist()],
}
(DATA / "last-head.json").write_text(json.dumps(row) + "\n", encoding="utf-8")
