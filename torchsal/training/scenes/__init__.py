"""Generating training clips."""
