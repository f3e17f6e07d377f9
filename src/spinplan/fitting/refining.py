"""A fit by the model that the scan needs: the one that was named, or one of its refinements."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.text import joined, number, with_unit
from spinplan.core.roles import assign_roles
from spinplan.core.scan import Scan
from spinplan.declaration.refinement import Played, Refinement
from spinplan.fitting.bright_voxels import BrightVoxels
from spinplan.fitting.declared_fit import fit_scan
from spinplan.fitting.maps import Maps
from spinplan.fitting.network import Network
from spinplan.fitting.options import FitOptions
from spinplan.fitting.richer_scans import open_settings, richer_scan
from spinplan.fitting.rivals import Rivals

#: The key of a fit's `facts` that holds its `Decision`.
DECISION = "decision"


@dataclass(frozen=True)
class Decision:
    """What a fit chose. Other fits of the same protocol can follow it.

    Attributes:
        refinement: Its place among those of the named model; None for that model itself.
        settings: The values that were chosen for settings that nobody gave.
    """

    refinement: int | None = None
    settings: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, maps: Maps) -> Decision:
        """That which gave some maps."""
        fact = maps.facts.get(DECISION)
        return cls(fact["refinement"], fact["settings"]) if isinstance(fact, Mapping) else cls()


def fit_refined(
    scan: Scan,
    data: np.ndarray,
    options: FitOptions,
    played: Played | None = None,
    *,
    as_named: bool = False,
    decision: Decision | None = None,
) -> Maps:
    """As `fit_array`, by the richer model that the headers or a sample of voxels call for, if any.

    Args:
        scan: That of the named model.
        data: As for `fit_array`.
        options: As for `fit_array`.
        played: What else is known of the scan.
        as_named: Use none of the model's refinements.
        decision: That of an earlier fit of the same protocol, to be followed.
    """
    played = played or Played({})
    played = played._replace(settings={**played.settings, **scan.settings})
    declared = () if as_named else scan.model.refinements
    suited = {place: each for place, each in enumerate(declared) if each.suits(played)}
    is_trained = isinstance(options.estimator, Network)  # for this very scan
    if is_trained or not (suited or open_settings(scan)):
        maps = fit_scan(scan, data, options)
    else:
        step = _Refining(scan, data, options, played, suited)
        maps = step.follow(decision if decision and step.can_follow(decision) else step.decide())
    if maps.input and maps.input.failure:  # Only now, since a refinement may mend it.
        raise InputError(maps.input.failure)
    return maps


@dataclass
class _Refining:
    """The choice among a named `scan` and its suited `refinements`. Each richer scan is made only once it is wanted."""

    scan: Scan
    data: np.ndarray
    options: FitOptions
    played: Played
    refinements: Mapping[int, Refinement]
    _named: Maps | None = None

    def can_follow(self, decision: Decision) -> bool:
        place = decision.refinement
        return place is None or (place in self.refinements and self._richer(place) is not None)

    def decide(self) -> Decision:
        """The first refinement that the headers call for; else that the voxels do; else the best open settings."""
        for place, refinement in self.refinements.items():
            if refinement.needed(self.played) and self._richer(place):
                return Decision(place)

        self._named = fit_scan(self.scan, self.data, self.options)
        rivals = Rivals(self._named, self.data, self._richer_options)
        for place, refinement in self.refinements.items():
            if rivals.shows(refinement) and self._richer(place):
                return Decision(place)
            is_in_doubt = rivals.has_failed or (refinement.shown is None and rivals.has_pattern)
            if is_in_doubt and (richer := self._richer(place)) and (best := rivals.better(richer)):
                return Decision(place, _chosen_settings(richer, best))
        is_in_doubt = bool(open_settings(self.scan)) and (rivals.has_failed or rivals.has_pattern)
        if is_in_doubt and (best := rivals.better(self.scan)):
            return Decision(None, _chosen_settings(self.scan, best))
        return Decision()

    def follow(self, decision: Decision) -> Maps:
        """The maps under a decision, with a note on it."""
        place = decision.refinement
        chosen = self.scan if place is None else self._richer(place)
        assert chosen is not None
        undecided = open_settings(chosen)
        settings = {name: value for name, value in decision.settings.items() if name in undecided}
        maps = self._named
        if maps is None or settings or place is not None:
            maps = fit_scan(chosen.replace(**settings) if settings else chosen, self.data, self._richer_options)

        notes = [] if place is None else [self._refinement_note(self.refinements[place], maps)]
        if undecided:
            notes.append(_settings_note(maps.scan, undecided, were_chosen=bool(settings)))
        facts = {DECISION: {"named": self.scan.model.name, "refinement": place, "settings": settings}} if notes else {}
        return replace(maps, notes=(*notes, *maps.notes), facts={**maps.facts, **facts})

    def _richer(self, place: int) -> Scan | None:
        return richer_scan(self.scan, self.refinements[place], self.played, self.options)

    @cached_property
    def _richer_options(self) -> FitOptions:
        """The options with the named model's targets, which are then those of a richer one too."""
        if self.options.target or self.scan.model.input:
            return self.options
        return replace(self.options, target=assign_roles(self.scan.model, None, self.options.known or ()).targets)

    def _refinement_note(self, refinement: Refinement, maps: Maps) -> str:
        if refinement.model:
            done = f"{refinement.model.name} was fitted in place of {self.scan.model.name}"
        else:
            freed = [name for name in refinement.frees if name in (*maps, *(maps.input.sd if maps.input else ()))]
            done = f"{joined(freed)} {'was' if len(freed) == 1 else 'were'} estimated"
        return f"{refinement.reason}, so {done}{self._change(maps)}. `as_named` turns this off."

    def _change(self, maps: Maps) -> str:
        """How far the first target moved in the bright voxels, as a clause; nothing where they cannot show it."""
        name = maps.targets[0]
        voxels = BrightVoxels.of(maps, self.data, self.options)
        if not len(voxels) or (self._named is None and self.scan.model.shares_input):
            return ""
        if self._named is None:
            before = fit_scan(voxels.own_scan(self.scan), voxels.data, voxels.own_options(self.options, maps))[name]
        else:
            before = self._named[name][voxels.where]
        after = maps[name][voxels.where]
        in_both = np.isfinite(before + after)
        if not in_both.any():
            return ""
        old, new = np.median(before[in_both]), np.median(after[in_both])
        share = f" ({new / old - 1:+.0%})" if old > 0 else ""
        values = with_unit(f"{number(old, 3)} to {number(new, 3)}", maps.unit(name))
        return f", which moved the median {name} of bright voxels from {values}{share}"


def _chosen_settings(scan: Scan, best: Scan) -> dict[str, float]:
    return {name: float(best.settings[name]) for name in open_settings(scan)}


def _settings_note(scan: Scan, names: list[str], were_chosen: bool) -> str:
    values = []
    for name in names:
        declared = scan.model.settings[name]
        values.append(with_unit(f"{name} = {declared.plain(scan.with_defaults[name])}", declared.unit))
    how = "which fitted best" if were_chosen else "since no other fitted clearly better"
    return f'The fit took {joined(values)}, {how}. `settings={{"{names[0]}": VALUE}}` overrules that.'
