"""The first paper's method, and the stages that only it uses. Each also fits the same slot of the default model."""
