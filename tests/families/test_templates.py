"""The families' published chat templates give the ids that transformers gives.

They come from llama.cpp's models/templates: Gemma 4's (Google) and Qwen3.5's (Alibaba) under
Apache-2.0, and Phi-3.5's (Microsoft) under MIT.
"""

import pytest

from heedmap.text.chat import encode_prompt
from heedmap.text.conversation import Conversation, Message
from tests.families.models import CHATS, HERE, TEMPLATES
from tests.model.sample_tokenizers import byte_level, install


@pytest.mark.parametrize("name", TEMPLATES)
def test_ids_match_and_each_word_is_traced_to_its_message(expected, name, tmp_path):
    source = (HERE / f"templates/{name}.jinja").read_text(encoding="utf-8")
    tokenizer = install(tmp_path, byte_level(), chat_template=source)
    for chat, turns in CHATS.items():
        for thinking in (False, True):
            conversation = Conversation(tuple(Message(*turn) for turn in turns), thinking=thinking)
            tokens = encode_prompt(tokenizer, conversation, 8192)
            wanted = expected[f"{name}.{chat}.thinking={thinking}"].tolist()
            assert [token.id for token in tokens] == wanted
            for at, (_, content) in enumerate(turns):
                own = "".join(token.text for token in tokens if token.message == at)
                assert own.strip() == content.strip()
