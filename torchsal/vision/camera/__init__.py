"""Estimating the camera's motion, and aligning frames."""
