"""Which files hold what. Verbs that seldom read images take these options without loading any reader."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class SeriesOptions:
    """Which files hold what.

    Attributes:
        axis: The axis of an array file that holds the measurements, counted from 0.
        series: The series to use, by number, range or description.
        tag: Where the files hold a setting, as in {"tsl": "EchoTime"}.
        ignore: Header values that the model does not use and that may vary, such as "tr".
        components: Which images are "magnitude", "phase", "real" or "imaginary", where their headers are wrong: series
            numbers, or a pattern for the file names.
    """

    axis: int | None = None
    series: Sequence[str | int] | str | int = ()
    tag: Mapping[str, str] | None = None
    ignore: Sequence[str] | str = ()
    components: Mapping[str, str | int] | None = None
