"""Series that have the suffix which a model reads, but whose sidecars name a sequence that it does not describe.

`VFA` stands for both spoiled and unspoiled gradient echoes, which `PulseSequenceType` tells apart: see "Deriving the
intended qMRI application from an ambiguous file collection" in the BIDS specification's qMRI appendix. That field is
free text, so only a plain contradiction counts, and no message quotes it.
"""

import re
from collections.abc import Mapping

#: Steady-state free precession, with the makers' names for its balanced form.
_UNSPOILED = re.compile(r"ssfp|free precession|\bbalanced|fisp|trufi|fiesta|\bb-?ffe", re.IGNORECASE)
_GRADIENT_ECHO = re.compile(r"gradient.?(recalled.?)?echo|\b(me.?)?gre\b|spgr|flash", re.IGNORECASE)
_SPIN_ECHO = re.compile(r"spin.?echo|\b(me|t|f)?se\b|cpmg", re.IGNORECASE)
#: After a T2 preparation, even a gradient echo decays with T2.
_PREPARED = re.compile(r"prep", re.IGNORECASE)


def contradiction(suffix: str, sidecar: Mapping[str, object], *, models_t2: bool) -> str | None:
    """Why an image is not what a model expects of its `suffix`, as a clause; None if nothing says so.

    Args:
        suffix: That of the image.
        sidecar: Its fields, with those that it inherits.
        models_t2: Whether the model has a parameter T2 or R2, without which it cannot describe an unspoiled sequence.
    """
    sequence = str(sidecar.get("PulseSequenceType", ""))
    if suffix == "VFA" and not models_t2:
        if _UNSPOILED.search(sequence):
            return "its PulseSequenceType is SSFP, but the model is of a spoiled gradient echo"
        if sidecar.get("SpoilingState") is False:
            return "its SpoilingState is false, but the model is of a spoiled gradient echo"

    gradient_echo = _GRADIENT_ECHO.search(sequence)
    spin_echo = _SPIN_ECHO.search(sequence)
    if suffix == "MESE" and gradient_echo and not spin_echo and not _PREPARED.search(sequence):
        return "its PulseSequenceType is a gradient echo, which decays with T2* and not with T2"
    if suffix == "MEGRE" and spin_echo and not gradient_echo:
        return "its PulseSequenceType is a spin echo, which decays with T2 and not with T2*"
    return None
