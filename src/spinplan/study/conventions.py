"""What BIDS 1.11 calls the images that a model reads and the maps that it gives."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from spinplan.base.errors import InputError
from spinplan.base.units import convertible
from spinplan.declaration.model import Model
from spinplan.study.names import stem

BIDS_VERSION = "1.11.0"

#: BIDS has neither this key nor a suffix for spin-lock images, so the key marks them whatever their suffix is.
SPIN_LOCK = "SpinLockTime"

#: The suffix of the maps that give a known parameter, in `fmap`.
FIELD_MAPS = {"B1": "TB1map"}

# The suffix of the images, by the header key of the main setting and, where that is not enough, a parameter.
_INPUTS = {
    ("EchoTime", "T2"): "MESE",
    ("EchoTime", "R2"): "MESE",
    ("EchoTime", "T2star"): "MEGRE",
    ("EchoTime", "R2star"): "MEGRE",
    ("InversionTime", None): "IRT1",
    ("FlipAngle", None): "VFA",
    ("DiffusionBValue", None): "dwi",
    (SPIN_LOCK, None): "TSL",
}

# The suffix and unit of a map, by the folder that it is in and its parameter.
_OUTPUTS = {
    "anat": {
        **{name: (f"{name}map", "s") for name in ("T1", "T2", "T2star")},
        **{name: (f"{name}map", "1/s") for name in ("R1", "R2", "R2star")},
        **{name: (f"{name}map", "a.u.") for name in ("S0", "M0", "PD")},
        "T1rho": ("T1rho", "s"),
    },
    "dwi": {"ADC": ("ADC", "mm2/s"), "S0": ("S0map", "a.u.")},
}

# The entities that a map may have, in their order.
_ENTITIES = {
    "anat": ("sub", "ses", "task", "acq", "ce", "rec", "run", "chunk"),
    "dwi": ("sub", "ses", "acq", "rec", "dir", "run", "chunk"),
}
DATATYPES = tuple(_ENTITIES)
IDENTIFYING = frozenset(key for keys in _ENTITIES.values() for key in keys)


@dataclass(frozen=True)
class Wanted:
    """The images to look for, and the entities that count the measurements of one series."""

    suffixes: tuple[str, ...]
    counters: frozenset[str]
    spin_lock: bool
    chosen: bool

    @classmethod
    def of(cls, model: Model, suffixes: Sequence[str] = ()) -> "Wanted":
        """What a model reads, unless the user has chosen `suffixes`."""
        keys = [setting.header for setting in model.settings.values() if setting.header]
        quantities = {None, *(name.partition("_")[0] for name in model.parameters)}
        usual = [suffix for (key, name), suffix in _INPUTS.items() if [key] == keys[:1] and name in quantities]
        if not suffixes and not usual:
            raise InputError(f"BIDS has no suffix for the images of {model.name}. Name theirs with --suffix.")
        # Each echo of a variable-flip or inversion experiment is a series of its own.
        echoes = {"echo"} if not keys or {"EchoTime", SPIN_LOCK} & set(keys) else set()
        counters = frozenset({"part", "inv", "flip", "tsl", *echoes})
        return cls(tuple(suffixes or usual), counters, SPIN_LOCK in keys, bool(suffixes))

    def series_entities(self, entities: Mapping[str, str]) -> dict[str, str]:
        """The entities that all the files of one series share."""
        shared = {key: value for key, value in entities.items() if key not in self.counters}
        if self.spin_lock and "acq" in shared:
            shared["acq"] = re.sub(r"t?sl\d+(ms)?$", "", shared["acq"], flags=re.IGNORECASE)
        return {key: value for key, value in shared.items() if value}


@dataclass(frozen=True)
class MapName:
    """How a parameter's map is written. Where it is not `standard`, BIDS has no suffix for it."""

    suffix: str
    description: str
    unit: str
    standard: bool

    @classmethod
    def of(cls, parameter: str, unit: str, datatype: str) -> "MapName":
        """`T2` is a `T2map`, and `T2_long` is one with `desc-long`."""
        quantity, _, description = parameter.partition("_")
        suffix, bids_unit = _OUTPUTS[datatype].get(quantity, ("", unit))
        if suffix and convertible(unit, bids_unit):
            return cls(suffix, description, bids_unit, True)
        return cls(f"{_label(parameter)}map", "", unit, False)


def output_stem(entities: Mapping[str, str], datatype: str, suffix: str, *descriptions: str) -> str:
    """The name of a derived file. Entities that it may not have move into `desc`, so that names stay distinct."""
    kept = {key: _label(entities[key]) for key in _ENTITIES[datatype] if key in entities}
    others = [value if key == "desc" else key + value for key, value in entities.items() if key not in kept]
    description = _label("".join([*others, *descriptions]))
    return stem(kept | ({"desc": description} if description else {}), suffix)


def _label(text: str) -> str:
    return re.sub(r"[^0-9a-zA-Z+]", "", text)
