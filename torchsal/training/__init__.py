"""Fitting the networks: `scenes` generates the clips, and `fusion`, `tracker` and `objects` each fit one."""
