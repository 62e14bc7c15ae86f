"""A GGUF file, as llama.cpp, Ollama and LM Studio keep a model."""
