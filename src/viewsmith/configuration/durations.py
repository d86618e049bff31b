"""Parses durations in clock notation, such as `1:30` or SLURM's `2-00:00:00`."""

import re
from typing import Any

_CLOCK_PATTERN = re.compile(r"(?:(\d+)-)?(\d+):([0-5]\d)(?::([0-5]\d))?")


def parse_hours(value: Any) -> Any:
    """Converts `[days-]hours:minutes[:seconds]` to hours.

    Args:
        value: A config value. Any other form is returned unchanged.
    """
    match = _CLOCK_PATTERN.fullmatch(str(value))
    return _count_seconds(match) / 3600 if match else value


def parse_minutes(value: Any) -> Any:
    """Converts SLURM's `[days-]hours:minutes:seconds` or `days-hours:minutes` to minutes.

    Args:
        value: A config value. Any other form is returned unchanged.

    Raises:
        ValueError: For `a:b`, which is minutes and seconds to SLURM, but hours and minutes to most users.
    """
    if not (match := _CLOCK_PATTERN.fullmatch(str(value))):
        return value
    minutes = -(-_count_seconds(match) // 60)  # SLURM rounds up too
    if match[1] is None and match[4] is None:
        raise ValueError(
            f"{value} may mean hours:minutes or minutes:seconds. For the first, write {minutes} or "
            f"{value}:00; for the second, write the number of minutes."
        )
    return minutes


def _count_seconds(match: re.Match[str]) -> int:
    days, hours, minutes, seconds = map(int, match.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
