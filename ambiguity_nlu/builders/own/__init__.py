"""The user's own files and Hugging Face datasets, as Data."""
