"""Where a model's channels lie in a spectrum."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Resonances:
    """The lines by which dynamic spectra become a model's channels. The first channel's line appears first.

    Attributes:
        nucleus: As NIfTI-MRS names it, such as "13C".
        megahertz_per_tesla: Its gyromagnetic ratio over 2π.
        shifts: The chemical shift of each channel, in ppm, and then of other lines that may be seen.
        headers: For any setting, the key of NIfTI-MRS that holds it when one pulse gives one frame.
    """

    nucleus: str
    megahertz_per_tesla: float
    shifts: Mapping[str, float]
    headers: Mapping[str, str] = field(default_factory=dict)
