"""Online key-object discovery, tracking and segmentation (Zhang et al., 2013).

In each step of `tracker.py`, `observer.py` measures flow and saliency, `belief.py` updates the probability that each
pixel is foreground, and `particles.py` follows the key object's box. `segmentation.py` is the optional graph cut.
"""
