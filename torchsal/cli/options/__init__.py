"""Parsing and checking the command's options."""
