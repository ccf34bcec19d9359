"""Cues: measurements of motion, background and appearance that show where an object is.

Most cues return *planes*, which are the fusion network's input: a dict of named tensors in natural units. Each is
`(B, T, C, N)` on superpixels, or `(B, T, C, h, w)` on pixels, at any size. `fusion/planes.py` lists them all.
"""
