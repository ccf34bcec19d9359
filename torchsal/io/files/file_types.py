"""Tells videos from the other files that lie beside them."""

from pathlib import Path

from torchsal.io.files.page_counts import count_pages

# A file with one of these suffixes counts as a video even if it does not open, so that it is reported as broken.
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
        if count_pages(path):
            return True
        from torchsal.io.files.containers import holds_video, is_animated_webp  # Folders of frames need no PyAV.

        return holds_video(path) or is_animated_webp(path)
    except Exception:  # A file that trips a decoder is a clip that fails in its turn, with the cause.
        return True
