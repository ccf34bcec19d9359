"""Tells videos from the other files that lie beside them."""

from pathlib import Path

from torchsal.io.files.images import count_pages

# A file so named that does not open is a broken video, and fails. Any other is passed over.
VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".divx", ".gif", ".flv", ".f4v"),
    *(".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".m2v", ".vob", ".wmv", ".asf", ".ogv", ".mxf", ".dv", ".y4m"),
    *(".h264", ".h265", ".hevc", ".ivf"),
}


def is_footage(path: Path) -> bool:
    """Return whether a file that is no still image is named as a video, or opens as one."""
    try:
        if path.suffix.lower() in VIDEO_SUFFIXES:
            return True
        if not path.is_file():
            return False
        if count_pages(path) > 1:
            return True
        from torchsal.io.files.packets import holds_video  # Folders of frames need no PyAV.

        return holds_video(path)
    except Exception:  # A file that trips a decoder is a clip that fails in its turn, with the cause.
        return True
