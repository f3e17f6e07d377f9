"""The options that say what `design`, `evaluate` and `simulate` assume."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter

from spinplan.base.errors import InputError
from spinplan.base.units import convertible, factor
from spinplan.cli import options, parsing
from spinplan.cli.options import Many, option
from spinplan.cli.subject import Subject
from spinplan.core.priors import Samples
from spinplan.core.scan import Scan
from spinplan.declaration.model import INPUT, Model
from spinplan.io.tables.numbers import read_numbers, source_files
from spinplan.planning.assumptions import Assumptions, assume


@Parameter(name="*", group="Assumptions")
@dataclass(frozen=True, kw_only=True)
class Assumed:
    """The tissue, the roles of its parameters and the noise. A plan supplies what is not given."""

    prior: Annotated[Many, option("NAME=LO:HI, =VALUE, =MAP, =log-uniform:LO:HI or =normal:MEAN:SD.")] = ()
    pilot: Annotated[Path | None, option("A folder of fitted maps, to take the tissue and the noise from.")] = None
    mask: Annotated[str | None, option("The region of those maps to use.")] = None
    target: options.Target = ()
    known: options.Known = ()
    input: options.InputRole = None
    noise: options.NoiseName = None
    snr: options.Snr = None
    sigma: options.Sigma = None

    def arguments(self, model: Model, subject: Subject, reader: parsing.SettingReader) -> dict[str, Any]:
        """The arguments prior, noise, target, known and input, without the plan's."""
        known = parsing.pairs(self.known, "--known", bare="")
        texts = {name: text for name, text in known.items() if text} | parsing.pairs(self.prior, "--prior")
        usual = subject.plan.assumptions.noise if subject.plan else model.noise
        if self.pilot:
            from spinplan.io.results.maps import saved_fit

            pilot = saved_fit(self.pilot)
            texts = {name: str(file) for name, file in pilot.files.items() if name in model.parameters} | texts
            if not set(pilot.targets) & set(model.parameters):
                raise InputError(
                    f"{self.pilot} holds maps of {', '.join(pilot.targets)}, which {model.name} does not have."
                )
            usual = pilot.noise if pilot.noise.sigma else usual
        # What is left in the reader are the units of settings.
        scales = {n: factor(reader.units.pop(n), model.parameter(n).unit) for n in texts if n in reader.units}
        prior = {
            name: parsing.distribution(text, f"--prior {name}", scales.get(name, 1)) if name != INPUT else None
            for name, text in texts.items()
        }
        files = {name: texts[name] for name, value in prior.items() if value is None}
        reader.files += [file for source in files.values() for file in source_files(source)]
        if files or self.mask:
            prior |= self._sampled(model, files, scales)
        kind, level = parsing.noise(self.noise, self.snr, self.sigma)
        return {
            "prior": prior,
            "noise": (kind or type(usual))(**(level or {"sigma": usual.sigma, "snr": usual.snr})),
            "target": parsing.targets(self.target),
            "known": {name: prior.get(name) for name in known},
            "input": self.input,
        }

    def assumptions(self, model: Model, subject: Subject, reader: parsing.SettingReader) -> Assumptions:
        """The assumptions: these options, then the plan's, then the model's."""
        given = self.arguments(model, subject, reader)
        return (
            subject.plan.assumptions.changed(**given)
            if subject.plan and subject.model is model
            else assume(model, **given)
        )

    def _sampled(self, model: Model, files: dict[str, str], scales: dict[str, float]) -> dict[str, Any]:
        """Priors from maps, within the mask and on one grid, or from tables of samples."""
        from spinplan.io.images import on_grid, read_image  # Most designs read no image, and nibabel is slow to load.

        images = {
            n: read_image(x)
            for n, x in files.items()
            if n != INPUT and not x.lower().endswith((".txt", ".csv", ".tsv"))
        }
        found: dict[str, Any] = {
            name: (parsing.input_function if name == INPUT else read_numbers)(source) * scales.get(name, 1)
            for name, source in files.items()
            if name not in images
        }
        if self.mask and not images:
            raise InputError("--mask picks a region of the maps in --prior or --pilot, but there are none.")
        for name, image in images.items():
            first = next(iter(images.values()))
            values = on_grid(image, first.data.shape, first.affine)
            values = np.abs(values) if np.iscomplexobj(values) else values
            inside = on_grid(read_image(self.mask), values.shape, first.affine) > 0 if self.mask else True
            unit = model.parameter(name).unit
            stated = image.sidecar.get("Units")
            scale = scales.get(name) or (factor(stated, unit) if convertible(stated, unit) else 1)
            found[name] = np.where(
                inside & (values != 0), values * scale, np.nan
            )  # other programs mark failures with 0
        return {name: values if name == INPUT else Samples(values) for name, values in found.items()}


def planned_scan(
    subject: Subject, settings: dict[str, Any], reader: parsing.SettingReader, count: int | None, channels: str | None
) -> Scan:
    """The scan to evaluate or simulate: --set, then the plan's settings, then the model's typical ones."""
    settings, units = subject.with_settings(settings, reader.units_of(settings))
    typical = {name: s.typical for name, s in subject.model.settings.items() if s.typical is not None}
    return Scan(subject.model, units=units, channels=subject.channels(channels), count=count, **(typical | settings))
