"""Regenerate gguf/ with llama.cpp's own converter, from the repository's root:

pip install -e '.[race]'
PYTHONPATH=PATH_OF_LLAMA_CPP python -m tests.families.make_gguf_files [NAME ...]
"""

import sys
import tempfile
from pathlib import Path

from conversion import get_model_class
from conversion.base import gguf

from tests.families.models import HERE, MODELS
from tests.model.sample_tokenizers import byte_level


def convert(folder, architecture, path):
    class Converter(get_model_class(architecture)):
        """The converter knows only published tokenizers, so it is told what kind ours is."""

        model_arch = get_model_class(architecture).model_arch
        no_mtp = True

        def get_vocab_base(self):
            own = byte_level()
            kinds = dict.fromkeys(own.get_added_tokens_decoder(), gguf.TokenType.CONTROL)
            ids = range(own.get_vocab_size())
            types = [kinds.get(at, gguf.TokenType.NORMAL) for at in ids]
            return list(map(own.id_to_token, ids)), types, "qwen2"

        def set_vocab(self):
            self._set_vocab_gpt2()

    Converter(folder, gguf.LlamaFileType.MOSTLY_BF16, path).write()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or MODELS:
            folder = MODELS[name].save(Path(scratch, name))
            convert(folder, MODELS[name].fields["architectures"][0], HERE / f"gguf/{name}.gguf")
