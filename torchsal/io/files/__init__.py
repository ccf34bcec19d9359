"""Reading video files, folders of frames and multi-page images."""
