"""What BIDS 1.11 calls the images that a model reads and the maps that it gives."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from spinplan.base.errors import InputError
from spinplan.base.units import convertible
from spinplan.declaration.model import Model
from spinplan.study.names import stem

#: The version of the specification that a derivative declares.
BIDS_VERSION = "1.11.0"

#: BIDS has neither this key nor a suffix for spin-lock images, so the key marks them whatever their suffix is.
SPIN_LOCK = "SpinLockTime"

#: The suffix of the maps that give a known parameter, in `fmap`.
FIELD_MAPS = {"B1": "TB1map"}

#: How the names of template spaces start: the standard ones of BIDS, and that of the spinal cord.
TEMPLATE_SPACES = ("MNI", "ICBM", "IXI", "Talairach", "UNCInfant", "fsaverage", "fsLR", "PAM50")

#: The suffix of the images, by the header key of the main setting and, where that is not enough, a parameter.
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

#: The suffix and unit of a map, by the folder that it is in and its parameter.
_OUTPUTS = {
    "anat": {
        "T1": ("T1map", "s"),
        "T2": ("T2map", "s"),
        "T2star": ("T2starmap", "s"),
        "R1": ("R1map", "1/s"),
        "R2": ("R2map", "1/s"),
        "R2star": ("R2starmap", "1/s"),
        "S0": ("S0map", "a.u."),
        "M0": ("M0map", "a.u."),
        "PD": ("PDmap", "a.u."),
        "T1rho": ("T1rho", "s"),
    },
    "dwi": {"ADC": ("ADC", "mm2/s"), "S0": ("S0map", "a.u.")},
}
#: The suffixes of the maps in `anat`.
MAP_SUFFIXES = frozenset(suffix for suffix, _ in _OUTPUTS["anat"].values())

#: The entities that a map may have, in their order.
_ENTITIES = {
    "anat": ("sub", "ses", "task", "acq", "ce", "rec", "run", "chunk"),
    "dwi": ("sub", "ses", "acq", "rec", "dir", "run", "chunk"),
}
#: The folders that hold series.
DATATYPES = tuple(_ENTITIES)
#: The entities that tell one series from another, and so say which series a mask is for.
IDENTIFYING = frozenset().union(*_ENTITIES.values())

#: A spin-lock time at the end of `acq`, as in `acq-kneeTSL10`.
_FINAL_LOCK_TIME = re.compile(r"t?sl\d+(ms)?$", re.IGNORECASE)


@dataclass(frozen=True)
class Wanted:
    """The images to look for.

    Attributes:
        suffixes: Those that they may have.
        counters: The entities that count the measurements of one series, such as `echo`.
        spin_lock: Whether the model reads spin-lock times.
        chosen: Whether the user named the suffixes. Then no series that has one is passed over.
        models_t2: Whether the model has a parameter T2 or R2.
    """

    suffixes: tuple[str, ...]
    counters: frozenset[str]
    spin_lock: bool
    chosen: bool
    models_t2: bool

    @classmethod
    def of(cls, model: Model, suffixes: Sequence[str] = ()) -> Wanted:
        """What a model reads, judged by its settings and parameters, unless the user has chosen `suffixes`."""
        keys = [setting.header for setting in model.settings.values() if setting.header]
        quantities = {name.partition("_")[0] for name in model.parameters}
        main_key = keys[0] if keys else None
        usual = []
        for (key, quantity), suffix in _INPUTS.items():
            if key == main_key and (quantity is None or quantity in quantities):
                usual.append(suffix)
        if not suffixes and not usual:
            raise InputError(f"BIDS has no suffix for the images of {model.name}. Name theirs with `suffixes`.")

        counters = {"part", "inv", "flip", "tsl"}
        # Otherwise, as in a variable-flip or inversion experiment, each echo is a series of its own.
        if not keys or "EchoTime" in keys or SPIN_LOCK in keys:
            counters.add("echo")
        return cls(
            suffixes=tuple(suffixes or usual),
            counters=frozenset(counters),
            spin_lock=SPIN_LOCK in keys,
            chosen=bool(suffixes),
            models_t2="T2" in quantities or "R2" in quantities,
        )

    def series_entities(self, entities: Mapping[str, str]) -> dict[str, str]:
        """Those of a file's `entities` that all the files of its series share."""
        shared = {key: value for key, value in entities.items() if key not in self.counters}
        if self.spin_lock and "acq" in shared:
            shared["acq"] = _FINAL_LOCK_TIME.sub("", shared["acq"])
        return {key: value for key, value in shared.items() if value}


@dataclass(frozen=True)
class MapName:
    """How a parameter's map is written.

    Attributes:
        suffix: Such as `T2map`.
        description: What goes in its `desc` entity, if anything.
        unit: That of the written values.
        standard: Whether BIDS has this suffix.
    """

    suffix: str
    description: str
    unit: str
    standard: bool

    @classmethod
    def of(cls, parameter: str, unit: str, datatype: str) -> MapName:
        """For a parameter's map in the folder `datatype`. `T2` is a `T2map`, and `T2_long` one with `desc-long`."""
        quantity, _, description = parameter.partition("_")
        if quantity in _OUTPUTS[datatype]:
            suffix, bids_unit = _OUTPUTS[datatype][quantity]
            if convertible(unit, bids_unit):
                return cls(suffix, description, bids_unit, standard=True)
        return cls(f"{_label(parameter)}map", "", unit, standard=False)


def output_stem(entities: Mapping[str, str], datatype: str, suffix: str, *descriptions: str) -> str:
    """The name of a derived file. Entities that it may not have move into `desc`, so that names stay distinct."""
    kept = {key: _label(entities[key]) for key in _ENTITIES[datatype] if key in entities}
    others = []
    for key, value in entities.items():
        if key not in kept:
            others.append(value if key == "desc" else key + value)
    if description := _label("".join([*others, *descriptions])):
        kept["desc"] = description
    return stem(kept, suffix)


def _label(text: str) -> str:
    """`text` without the characters that the value of an entity may not hold."""
    return re.sub(r"[^0-9a-zA-Z+]", "", text)
