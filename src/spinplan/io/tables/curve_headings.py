"""What the headings in a table of curves mean."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from spinplan.io.tables.cells import meant_as_number
from spinplan.io.tables.sheets import UNITS, Heading

#: The usual names of each acquisition value, in lower case and without spaces or punctuation.
_TIMES = (
    {"te", "echotime", "echotimes"},
    {"ti", "inversiontime", "inversiontimes", "inversiondelay", "tinv"},
    {"tr", "repetitiontime", "repetitiontimes"},
    {"tsl", "slt", "spinlocktime", "spinlocktimes", "spinlockduration", "locktime"},
)
_SYNONYMS = (
    *_TIMES,
    {"fa", "flip", "flips", "flipangle", "flipangles", "angle", "alpha", "α"},
    {"b", "bval", "bvals", "bvalue", "bvalues", "diffusionbvalue"},
    {"fsl", "spinlockfrequency"},
)
#: Tau is not among these: in an echo experiment it is as often half the echo time as all of it.
_ANY_TIME = {"t", "time", "times", "delay", "delays", "vd", "vdlist"}
_NAMES = re.compile(r"(name|label|id|roi|region|tube|vial|sample|tissue|voxel|curve|subject)s?(name|id|no|number)?")
_COUNTERS = re.compile(r"|n|i|no|nr|index|number|point|frame|measurement|echo|volume|slice|unnamed0")
_SIGNALS = re.compile(r"s|si|y|signals?|data|intensity|intensities|values?|magnitudes?")
_VALUED = re.compile(r"(?P<name>[^\d.,]*?)[\s=:_]*(?P<value>\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?)[\s_]*(?P<unit>\D.*)?")


class ValuedHeading(NamedTuple):
    """A heading such as "TE 10 ms". The setting and the unit may be left out."""

    setting: str | None
    value: str
    unit: str | None


class Vocabulary:
    """The headings that name a model's settings. `main` is the setting that changes along a curve."""

    def __init__(self, settings: Mapping[str, Sequence[str]]) -> None:
        self.main = next(iter(settings), "setting")
        self._settings: dict[str, str] = {}
        for name, headings in settings.items():
            self._settings |= dict.fromkeys(map(_key, (name, *headings)), name)
        for key, name in list(self._settings.items()):
            for synonyms in _SYNONYMS:
                if key in synonyms:
                    self._settings = dict.fromkeys(synonyms, name) | self._settings
        self._main_is_a_time = any(self._settings.get(min(synonyms)) == self.main for synonyms in _TIMES)

    def setting(self, heading: str) -> str | None:
        """The setting that a heading names."""
        return self._settings.get(_key(heading))

    def is_main_time(self, heading: str) -> bool:
        """Whether a heading such as "time" can stand for the main setting."""
        return self._main_is_a_time and _key(heading) in _ANY_TIME and not self.setting(heading)

    def is_foreign(self, heading: str) -> bool:
        """Whether a heading names an acquisition value that the model does not have."""
        key = _key(heading)
        # Tubes are lettered too, so "b" is a b-value only to a model that has one.
        return not self.setting(heading) and len(key) > 1 and any(key in synonyms for synonyms in _SYNONYMS)

    def is_axis(self, heading: str) -> bool:
        """Whether a heading names how the signals were acquired, and so no curve."""
        if is_letter(heading):
            return False
        return bool(self.setting(heading)) or self.is_foreign(heading) or _key(heading) in _ANY_TIME

    def value(self, heading: str) -> ValuedHeading | None:
        """The value that a heading gives, if it is a number with nothing but a setting's name and a unit."""
        match = _VALUED.fullmatch(heading)
        if match is None:
            return None
        setting = self.setting(match["name"])
        unit = UNITS.get((match["unit"] or "").strip("()[]").lower())
        if (match["name"] and not setting) or (match["unit"] and not unit):
            return None
        return ValuedHeading(setting, match["value"], unit or Heading.of(match["name"]).unit)

    def is_meant_as_value(self, heading: str) -> bool:
        """Whether a heading is missing, or is a value with a flaw in it."""
        match = _VALUED.match(heading)
        return not heading or meant_as_number(heading) or bool(match and self.setting(match["name"]))


def is_letter(heading: str) -> bool:
    """Whether a heading is one capital letter, such as B or T, which more often names a tube than a setting."""
    return len(heading) == 1 and heading.isupper()


def heads_names(heading: str) -> bool:
    """Whether a heading is that of the curves' names."""
    return bool(_NAMES.fullmatch(_key(heading)))


def heads_a_counter(heading: str) -> bool:
    """Whether a heading, or the lack of one, suits a column that numbers the rows."""
    return bool(_COUNTERS.fullmatch(_key(heading)))


def heads_signals(heading: str) -> bool:
    """Whether a heading is that of the signals."""
    return bool(_SIGNALS.fullmatch(_key(heading)))


def _key(heading: str) -> str:
    """A heading without its unit, case, spaces and punctuation. A lone "s" is a name, and not the unit."""
    return re.sub(r"[\W_]+", "", Heading.of(heading).name or heading).lower()
