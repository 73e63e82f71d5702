"""What exists: corpora and their files, configs, templates and cards. Nothing here reads a corpus."""
