"""Clips to fit the fusion on: labelled footage, varied, and scenes that are composed from it."""
