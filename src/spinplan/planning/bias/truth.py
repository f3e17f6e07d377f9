"""A model that the tissue follows, beside the one that is fitted to it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import STATIC, compiled
from spinplan.base.errors import InputError
from spinplan.base.text import joined
from spinplan.core.scan import Scan, trusted_scan
from spinplan.declaration.model import INPUT, Model
from spinplan.declaration.quantities import Values
from spinplan.planning.bias.exact_fit import TissueCurves


@dataclass(frozen=True)
class Truth:
    """The `model` of the tissue, with the values of those `settings` that only it has, in its own units."""

    model: Model
    settings: Mapping[str, np.ndarray] = field(default_factory=dict)

    def shared_settings(self, fitted: Model) -> dict[str, str]:
        """For each of its settings that a scan of the `fitted` model plays, the name that it has there.

        Names pair up. So do the two models' only other required settings, such as tsl and te, if they have one unit.
        """
        names = {name: name for name in self.model.settings if name in fitted.settings}
        own, others = (
            [name for name in model.required_settings if name in model.listed_settings and name not in names]
            for model in (self.model, fitted)
        )
        if len(own) == len(others) == 1 and own[0] not in self.settings:
            names[own[0]] = others[0]
        units = {name: (self.model.settings[name].unit, fitted.settings[other].unit) for name, other in names.items()}
        return {name: other for name, other in names.items() if len(set(units[name])) == 1}

    def check(self, fitted: Model) -> None:
        """Refuse a pair of models that no one scan serves."""
        if not set(self.shared_settings(fitted).values()) & set(fitted.scheduled_settings):
            raise InputError(
                f"{self.model.name} takes {joined(self.model.settings)}, so it says nothing of a scan of "
                f"{fitted.name}, which plays {joined(fitted.settings)}. Choose another `truth`."
            )
        for name in self.model.parameters.keys() & fitted.parameters.keys():
            if self.model.units[name] != fitted.units[name]:
                raise InputError(f"{self.model.name} and {fitted.name} have different units for {name}.")

    def check_varied(self, fitted: Model, varied: Collection[str]) -> None:
        """Refuse a design that would choose freely what this model takes only as a train."""
        for name, other in self.shared_settings(fitted).items():
            if other in varied and self.model.settings[name].multiples and not fitted.settings[other].multiples:
                raise InputError(
                    f"{self.model.name} takes {name} only as an evenly spaced train, but a design of {fitted.name} "
                    f"chooses each value freely. Design {self.model.name} itself, or give a train to evaluate."
                )

    def scan(self, scan: Scan) -> Scan:
        """A scan of the fitted model, as one of this model."""
        if scan.model is self.model:
            return scan
        names = self.shared_settings(scan.model)
        declared = self.model.settings.items()
        values: dict[str, object] = {name: each.typical for name, each in declared if each.typical is not None}
        values |= {name: scan.settings[other] for name, other in names.items() if other in scan.settings}
        values |= self.settings
        if missing := [name for name in self.model.required_settings if name not in values]:
            raise InputError(f'{self.model.name} needs {missing[0]}. Give `settings={{"{missing[0]}": VALUE}}`.')
        return trusted_scan(self.model, values, scan.count)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TrueTissue:
    """Points of tissue, as compiled code sees them.

    Attributes:
        regions: The tissue of each point's region, or of one region for all, where the fit has a first step.
        gives_input: The fit has a shared input function, which it is told or starts from.
        assumed_form: Values of that function's form which the fit takes in place of the tissue's.
    """

    model: Model = field(metadata=STATIC)
    gives_input: bool = field(metadata=STATIC)
    values: Values
    regions: Values | None
    assumed_form: Values

    def curves(self, settings: Values) -> TissueCurves:
        """What a scan with these `arrays` of the true model records."""
        signals = jax.vmap(self.model, (0, None))
        regions = None if self.regions is None else signals(self.regions, settings)
        if not self.gives_input:
            return TissueCurves(signals(self.values, settings))
        if self.model.shares_input:
            given = jax.vmap(lambda each: self.model.with_input({**each, **self.assumed_form}, settings)[INPUT])
            inputs = given(self.regions or self.values)
        else:
            assert regions is not None
            inputs = jnp.zeros_like(regions[:, 0])
        return TissueCurves(signals(self.values, settings), regions, inputs)


#: `TrueTissue.curves`, as NumPy arrays.
true_curves = compiled(TrueTissue.curves)
