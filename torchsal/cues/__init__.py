"""From measurements to evidence of an object, and to the features that describe it."""
