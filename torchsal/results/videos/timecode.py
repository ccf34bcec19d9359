"""SMPTE timecodes, which editors use to line a video up with its source."""

import re
from fractions import Fraction

FORM = re.compile(r"(\d\d):(\d\d):(\d\d)([:;.])(\d{2,3})")
MOST_PER_SECOND = 255  # QuickTime stores the rate in a byte.


def advance(timecode: str | None, frames: int, rate: Fraction) -> str | None:
    """Return the timecode that is `frames` later, or None if there are none at this `rate`.

    What is no timecode counts as 00:00:00:00. One with a semicolon is drop-frame, which skips the first labels of
    nine minutes in ten to keep up with the clock at 29.97 frames a second.
    """
    second = int(rate + Fraction(1, 2))  # As FFmpeg rounds, so that 12.5 counts to 13.
    if not 1 <= second <= MOST_PER_SECOND:
        return None
    found = FORM.fullmatch(timecode or "")
    hours, minutes, seconds, frame = map(int, found.group(1, 2, 3, 5)) if found else (0, 0, 0, 0)
    skipped = second // 15 if found and found[4] != ":" and second % 30 == 0 else 0
    minutes += 60 * hours
    count = (60 * minutes + seconds) * second + frame - skipped * (minutes - minutes // 10) + frames
    short_minute = 60 * second - skipped
    tens, rest = divmod(count, 10 * short_minute + skipped)
    label = count + skipped * (9 * tens + max(rest - skipped, 0) // short_minute)
    seconds, frame = divmod(label, second)
    return f"{seconds // 3600 % 24:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}{';' if skipped else ':'}{frame:02d}"
