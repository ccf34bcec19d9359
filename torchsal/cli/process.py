"""Settings for the whole process, which the command may make and a library may not."""

import atexit
import ctypes
import gc
import platform

# Options of glibc's `mallopt`.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
LARGEST_ON_HEAP = 2**25  # Larger blocks, such as a whole window's, would fragment the heap as a long run goes on.
YOUNG_OBJECTS = 50_000  # The garbage collector runs after this many new objects, in place of 700.


def tune_process() -> None:
    """Spare the work that a run would spend on fresh memory, and on searching torch's many objects for garbage.

    Each chunk needs about the memory that the last one freed. glibc would give that back to the system, which then
    has to map and clear it again, page by page.
    """
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(gc.freeze)
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, LARGEST_ON_HEAP)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
