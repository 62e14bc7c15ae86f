"""Regenerate tests/data/adapters with peft, from the repository's root:

pip install -e '.[race]' peft && python -m tests.model.make_adapter_reference

Each folder is named BASE.KIND. It holds what peft saves, and the logits that peft computes.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM

from tests.engine.small_models import IDS, MODELS

ADAPTERS = Path(__file__).parents[1] / "data/adapters"
SETTINGS = {
    "llama.usual": {"lora_alpha": 6},
    "llama.embedding": {"target_modules": ["embed_tokens", "k_proj"]},
    "llama3.patterns": {
        "target_modules": ["q_proj", "up_proj", "down_proj", "lm_head"],
        "use_rslora": True,
        "rank_pattern": {"up_proj": 1},
        "alpha_pattern": {"layers.1.mlp.down_proj": 3},
    },
    "gemma3.norm": {"target_modules": ["o_proj"], "modules_to_save": ["model.norm"]},
    "gpt2.biases": {"target_modules": ["c_attn", "c_proj"], "bias": "all", "fan_in_fan_out": True},
    "neox.joined": {"target_modules": ["query_key_value"], "bias": "lora_only"},
}


def load_base(folder):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def make(base, folder, settings):
    torch.manual_seed(0)
    model = get_peft_model(load_base(base), LoraConfig(task_type="CAUSAL_LM", r=2, **settings))
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter += 0.05 * torch.randn_like(parameter)
    model.peft_config["default"].base_model_name_or_path = "base"
    model.save_pretrained(folder, save_embedding_layers=False)
    (folder / "README.md").unlink()
    with torch.no_grad():
        logits = PeftModel.from_pretrained(load_base(base), folder).eval()(torch.tensor([IDS]))
    np.save(folder / "logits.npy", logits.logits[0, -1].numpy())


if __name__ == "__main__":
    shutil.rmtree(ADAPTERS, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name, settings in SETTINGS.items():
            base = MODELS[name.partition(".")[0]].save(Path(scratch, name))
            make(base, ADAPTERS / name, settings)
