"""The groups of options that only `design` and `evaluate` have."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from spinplan.base.errors import InputError
from spinplan.cli import parsing
from spinplan.cli.groups import Arguments, SeriesGroup, TissueGroup
from spinplan.cli.options import Many, option


@Parameter(name="*", group="Assumptions")
@dataclass(frozen=True, kw_only=True)
class WholeErrorGroup(TissueGroup):
    """The tissue, and what the fit's result is held to."""

    pilot: Annotated[
        Many,
        option(
            "Images as fit takes them, to use their real curves; or a folder of fitted maps.", consume_multiple=True
        ),
    ] = ()  # type: ignore[assignment]
    match: Annotated[Many, option("NAME=VALUES, or a plan: the protocol whose noise-free result is right.")] = ()
    measured: Annotated[Many, option("A parameter whose true value the fit will be given, as by a B1 map.")] = ()

    def arguments(self) -> Arguments:
        return super().arguments() | {
            "pilot": self.pilot[0] if len(self.pilot) == 1 else list(self.pilot) or None,
            "match": _protocol(self.match),
            "measured": parsing.words(self.measured),
        }


@dataclass(frozen=True, kw_only=True)
class PilotImagesGroup(SeriesGroup):
    """How to read and fit them."""

    pilot_settings: Annotated[Many, option("NAME=VALUES: what the pilot played, where its files do not say.")] = ()
    as_named: Annotated[bool, option("Fit the pilot with exactly the model named, and none of its refinements.")] = (
        False
    )
    motion: Annotated[bool, option("Correct rigid motion between its measurements.")] = False

    def arguments(self) -> Arguments:
        return super().arguments() | {"pilot_settings": parsing.settings(self.pilot_settings, "--pilot-settings")}


@Parameter(name="*", group="A study")
@dataclass(frozen=True, kw_only=True)
class StudyGroup:
    """What a study of a region's mean could detect."""

    region_voxels: Annotated[str | None, option("The number of independent voxels in the region.")] = None
    repeatability: Annotated[str | None, option("The SD between repeated scans beyond image noise, such as 4%.")] = None
    between_subjects: Annotated[str | None, option("The SD of the true values between subjects, such as 10%.")] = None
    change: Annotated[str | None, option("The change or difference to detect, such as 5%.")] = None
    power: Annotated[str | None, option("The probability of detecting it (80%).")] = None
    significance: Annotated[str | None, option("The level of the two-sided test (5%).")] = None

    def arguments(self) -> Arguments:
        given = {name: text for name, text in vars(self).items() if text is not None}
        return {name: parsing.number(text, f"--{name.replace('_', '-')}") for name, text in given.items()}


def _protocol(texts: Many) -> object:
    if all("=" in text for text in texts):
        return parsing.settings(texts, "--match") or None
    if len(texts) > 1:
        raise InputError("--match takes one plan, or NAME=VALUES for each setting.")
    return texts[0]
