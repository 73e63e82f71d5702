"""One file for each command: named, typed keywords in, names resolved once, typed values passed down."""
