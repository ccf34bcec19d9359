"""Fitting the detector and the association, on crowds, traffic and encounters."""
