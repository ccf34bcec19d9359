"""Online key-object discovery, tracking and segmentation (Zhang et al., 2013)."""
