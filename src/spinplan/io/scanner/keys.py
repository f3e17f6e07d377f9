"""The header keys to read: the built-in ones and a model's own, each with its unit and its place."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from spinplan.base.units import convertible
from spinplan.io.scanner import headers


@dataclass(frozen=True)
class HeaderKeys:
    """What to read from each header.

    Attributes:
        used: The keys that the model uses, the main one first.
        wanted_units: The unit in which the model wants a key.
        tags: Where the user says that a key's value is, as in `read_series`.
    """

    used: Sequence[str] = ()
    wanted_units: Mapping[str, str] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)

    @property
    def main(self) -> str | None:
        """The key that sorts the measurements and tells experiments apart. A direction or a constant cannot."""
        return next((key for key in self.used if key in self.settings), None)

    @property
    def settings(self) -> list[str]:
        """The keys that hold one number for each measurement, and may differ between measurements."""
        own = [key for key in self.used if key not in headers.CONSTANTS]
        keys = dict.fromkeys([*headers.SETTINGS, *own, *self.tags])
        return [key for key in keys if key != headers.DIRECTION]

    def unit(self, key: str) -> str:
        """The unit in which a key's values are held during reading, which is ms for every time."""
        unit = headers.UNITS.get(key, self.wanted_units.get(key, ""))
        return "ms" if convertible(unit, "ms") else unit

    def in_seconds(self, key: str) -> bool:
        """Whether a sidecar's number is a time in seconds. One cut from a name or description is in milliseconds."""
        return self.unit(key) == "ms" and ":" not in self.tags.get(key, "")

    def quantity(self, key: str, numbers: str) -> str:
        """Numbers with the key's unit after them, if it has one."""
        return f"{numbers} {self.unit(key)}".rstrip()
