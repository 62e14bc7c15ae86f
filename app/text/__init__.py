"""From typed text to tokens and back: the tokenizer, the chat template, and words."""
