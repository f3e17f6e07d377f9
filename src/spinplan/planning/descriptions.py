"""Assumptions in words, for summaries and reports."""

from spinplan.base.text import counted, joined, schedule, with_unit
from spinplan.core.input_function import INPUT_ROLES
from spinplan.core.priors import Distribution
from spinplan.declaration.model import INPUT
from spinplan.planning.assumptions import Assumptions


def described(assumed: Assumptions) -> dict[str, str]:
    """The tissue, by parameter, and then the noise."""
    return described_tissue(assumed) | {"noise": f"{assumed.noise.description}, with {described_level(assumed)}"}


def described_tissue(assumed: Assumptions) -> dict[str, str]:
    """The tissue, the prior and the role of each parameter, and the right answer."""
    words = _truth(assumed)
    for name in assumed.relevant:
        prior, unit = assumed.prior[name], assumed.truth.model.parameters[name].unit
        value = prior.described(unit) if isinstance(prior, Distribution) else with_unit(f"{prior:.5g}", unit)
        words[name] = f"{value}, {_role(assumed, name)}"
    if assumed.roles.input:
        words[INPUT] = INPUT_ROLES[assumed.roles.input]
    if assumed.reference is not None:
        played = assumed.reference.settings
        listed = [f"{name} = {schedule(played[name])}" for name in assumed.model.scheduled_settings if name in played]
        words["right answer"] = f"what {joined(listed or ['the protocol'])} gives without noise"
    return words


def described_level(assumed: Assumptions) -> str:
    """The level of the noise."""
    noise = assumed.noise
    level = f"SNR {noise.snr:g}" if noise.snr else f"sigma {', '.join(f'{sigma:.5g}' for sigma in assumed.sigma)}"
    return f"{level} in each of {noise.coils:.3g} coils" if (noise.coils or 1) > 1 else level


def _truth(assumed: Assumptions) -> dict[str, str]:
    if (pilot := assumed.pilot) is not None:
        unseen = int(pilot.is_unseen.sum())
        voxels = f"{counted(len(pilot.sigma) - unseen, 'voxel')} to choose on, and {unseen:,} others to score on"
        if pilot.bridged:
            return {"tissue": f"the pilot's smoothed curves, of {voxels}"}
        return {
            "tissue": f"the pilot's own curves, of {voxels}",
            "right answer": "each voxel's full fit. A subset shares its noise, so the RMS error can be below the SD",
        }
    if not assumed.has_other_truth:
        return {}
    truth = assumed.truth.model
    played = [
        with_unit(f"{name} = {truth.settings[name].plain(values)}", truth.units[name])
        for name, values in assumed.truth.settings.items()
    ]
    return {"tissue": ", ".join([f"follows {truth.name}", *played])}


def _role(assumed: Assumptions, name: str) -> str:
    if name in assumed.roles.targets:
        return "the target"
    if name not in assumed.model.parameters:
        return "unknown to the fit"
    if name in assumed.wrongly_held:
        return f"but the fit holds it at {assumed.held[name]:.5g}"
    if name in assumed.told and name in assumed.ranges:
        return "measured"
    if name in assumed.roles.free:
        return "estimated too"
    return "known to the fit" if name in assumed.givable else "shapes the simulated input"
