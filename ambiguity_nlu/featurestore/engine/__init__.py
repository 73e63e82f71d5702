"""The only code that runs a language model. It needs torch, transformers and numpy, and nothing of the store."""
