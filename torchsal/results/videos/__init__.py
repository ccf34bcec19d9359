"""Writing videos, with the source's timing and sound."""
