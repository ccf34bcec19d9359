"""Matting and reframing."""
