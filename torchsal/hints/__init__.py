"""Corrections from the user: keeping, adding, dropping and ignoring."""
