"""Converting stored pixels to the RGB that a player shows."""
