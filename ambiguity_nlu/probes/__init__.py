"""Layer probes and the detector. They only ask the store: see docs/probes.md."""
