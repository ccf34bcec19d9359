"""Generating crowds and traffic on a ground plane."""
