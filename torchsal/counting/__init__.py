"""Tracks to crossings, visits and activity."""
