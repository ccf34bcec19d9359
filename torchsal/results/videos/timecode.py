"""SMPTE timecodes, which editors use to line a video up with its source."""

import re
from fractions import Fraction

TIMECODE = re.compile(r"(\d\d):(\d\d):(\d\d)([:;.])(\d{2,3})")
MAX_RATE = 255  # The most frames a second that a timecode can count: QuickTime stores the rate in a byte.


def advance_timecode(timecode: str | None, frames: int, rate: Fraction) -> str | None:
    """Return the timecode that is `frames` later, or None if there are none at this `rate`.

    Text that is no timecode counts as 00:00:00:00. One with a semicolon is drop-frame, which skips the first labels of
    nine minutes in ten to keep up with the clock at 29.97 frames a second.
    """
    per_second = int(rate + Fraction(1, 2))  # As FFmpeg rounds, so that 12.5 counts to 13.
    if not 1 <= per_second <= MAX_RATE:
        return None
    match = TIMECODE.fullmatch(timecode or "")
    hours, minutes, seconds, frame = map(int, match.group(1, 2, 3, 5)) if match else (0, 0, 0, 0)
    dropped = per_second // 15 if match and match[4] != ":" and per_second % 30 == 0 else 0
    minutes += 60 * hours
    count = (60 * minutes + seconds) * per_second + frame - dropped * (minutes - minutes // 10) + frames
    short_minute = 60 * per_second - dropped
    tens, rest = divmod(count, 10 * short_minute + dropped)
    label = count + dropped * (9 * tens + max(rest - dropped, 0) // short_minute)
    seconds, frame = divmod(label, per_second)
    return f"{seconds // 3600 % 24:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}{';' if dropped else ':'}{frame:02d}"
