"""One module per corpus. A builder takes the sources and the rules, and returns the rows of a config."""
