"""The Python entry points that take DATA by name: they load it, then call the store and the probes."""
