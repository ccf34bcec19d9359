"""Find the main moving object in a video, with no prompt and no training."""
