"""Regenerate study_reference.npz with hooks in transformers, from the repository's root:

pip install -e '.[race]' && python -m tests.circuits.make_study_reference
"""

import json
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from transformers import AutoTokenizer

from tests.circuits import cases
from tests.circuits.make_reference import Hooked, direct_shares
from tests.engine.small_models import MODELS
from tests.model.sample_tokenizers import byte_level

EVERYTHING = slice(None)


def margins(hooked, ids, site, rows, source):
    """[layer, head] with each head overwritten in turn; for the MLPs, [layer]."""
    columns = [hooked.columns(source, head) for head in hooked.heads]
    found = [
        hooked.margin(hooked.overwritten(ids, site, layer, rows, own, source[layer][..., own]))
        for layer in hooked.layers
        for own in (columns if site == "z" else [EVERYTHING])
    ]
    return np.reshape(found, (len(hooked.layers), -1)).squeeze()


def small_study(hooked, encode):
    found = defaultdict(list)
    sites = [hooked.sites(encode(a))[0] for a, _, _ in cases.STUDY]
    for (a, b, pairs), own in zip(cases.STUDY, sites, strict=True):
        shares, (in_a, in_b) = direct_shares(hooked, encode(a)), map(list, zip(*pairs, strict=True))
        found["direct"].append(shares["direct"])
        found["mlp_direct"].append(shares["feed_forward"])
        for site, prefix, patched in (("z", "", "heads"), ("mlp_out", "mlp_", "mlps")):
            mean = torch.cat([each[site] for each in sites], dim=1).mean(dim=1)
            for name, source in (("zero", 0 * mean), ("mean", mean)):
                ablated = margins(hooked, encode(a), site, EVERYTHING, source)
                found[f"{prefix}effect.{name}"].append(shares["margin"] - ablated)
            found[patched].append(margins(hooked, encode(b), site, in_b, own[site][:, in_a]))
    found["mlps_by_position"] = np.transpose(
        [
            margins(hooked, encode(cases.CORRUPTED), "mlp_out", b, sites[0]["mlp_out"][:, a])
            for a, b in cases.PAIRS
        ]
    )
    return found | sites[0]


def indirect_object_study():
    """Direct shares of every head, and patches of the circuit's heads."""
    encode = AutoTokenizer.from_pretrained("openai-community/gpt2").encode
    hooked, found = Hooked("gpt2", "openai-community/gpt2", None, None), defaultdict(list)
    for line in map(json.loads, cases.PAIRS_FILE.read_text().splitlines()):
        hooked.answer, hooked.rival = encode(line["answer"] + line["versus"])
        a, b = (encode(f"<|endoftext|>{line[side]}") for side in "ab")
        found["direct"].append(direct_shares(hooked, a)["direct"])
        z = hooked.sites(a)[0]["z"]
        for layer, head in (head for heads in cases.CIRCUIT.values() for head in heads):
            own = hooked.columns(z, head)
            logits = hooked.overwritten(b, "z", layer, EVERYTHING, own, z[layer, :, own])
            found[f"{layer}.{head}"].append(float(hooked.margin(logits)))
    return found


def main(scratch):
    tokenizer, found = byte_level(), {"ioi": indirect_object_study()}
    answer, rival = (tokenizer.encode(text).ids for text in (cases.ANSWER, cases.RIVAL))
    for name in cases.SMALL:
        hooked = Hooked(name, MODELS[name].save(scratch / name), answer[1], rival[1])
        found[name] = small_study(hooked, lambda text: tokenizer.encode(text).ids + answer[:1])
    arrays = {
        f"{name}.{kind}": np.asarray(values, np.float32)
        for name, kinds in found.items()
        for kind, values in kinds.items()
    }
    np.savez_compressed(cases.STUDY_REFERENCE, **arrays)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        main(Path(scratch))
