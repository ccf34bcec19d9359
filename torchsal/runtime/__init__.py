"""How tensors are run: stages, chunks of frames, uploads and read-backs."""
