"""T1 from the steady state at several flip angles."""

from typing import Annotated

from spinplan.base.engine import Array, jnp
from spinplan.declaration.decorator import model
from spinplan.declaration.quantities import Parameter, Setting
from spinplan.models.decay import Amplitude, decay
from spinplan.models.departures import WRONG_FLIP
from spinplan.models.inversion_recovery import TissueT1
from spinplan.noise import Complex

FlipScale = Annotated[Array, Parameter("", bounds=(0.05, 3), default=1)]

_NO_B1_MAP = (
    "With no B1 map, the flip angles were taken as nominal: where they are 10% off, T1 is about 20% off. "
    'Give `known={"B1": MAP}`.'
)
_PERFECT_SPOILING = (
    "Spoiling was taken as perfect. With a real phase increment, such as 50° or 117°, T1 can be off by about 10%."
)


@model(
    name="t1-vfa",
    count=2,
    noise=Complex(snr=1000),
    duration="tr / 1000",
    caveat=_PERFECT_SPOILING,
    departures=WRONG_FLIP,
)
def t1_vfa(
    S0: Amplitude,
    T1: TissueT1,
    B1: Annotated[Array, Parameter("", bounds=(0.05, 3), default=1, caveat=_NO_B1_MAP)],
    flip: Annotated[Array, Setting("deg", limits=(1, 40), step=0.5, header="FlipAngle")],
    tr: Annotated[Array, Setting("ms", typical=15, header="RepetitionTime")],
) -> Array:
    """Spoiled gradient echo with variable flip angles.

    S0 sin(B1 flip) (1 − E) / (1 − E cos(B1 flip)), with E = exp(−tr / T1)
    """
    angle, left = jnp.radians(B1 * flip), decay(tr, 1 / T1)
    return S0 * jnp.sin(angle) * (1 - left) / (1 - left * jnp.cos(angle))
