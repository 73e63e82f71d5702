"""Everything that a model computes, stored once: see docs/store.md."""
