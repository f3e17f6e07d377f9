"""`sp.fit` with its noise estimate, starts, errors and status, for every model and kind of noise."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import spinplan as sp
from benchmarks.baseline import TIMES, baseline_rate, decay, header, in_baseline, loop, row, timed
from spinplan.noise import Complex, Gaussian, Noise, Rician

LARGE = 2_000_000
IMAGES = {100: (10, 10), 10_000: (100, 100), LARGE: (200, 200, 50)}
LONG = np.array([1.0, 4, 8, 16, 30, 45, 70, 100])
TI, FLIP = np.array([50.0, 200, 400, 800, 1600, 3200]), np.array([2.0, 5, 10, 15, 25])
BOLUS = {"R1P": 0.05, "R1L": 0.05, "t0": 3.2596, "gamma": 2.143, "beta": 3.4658, "A0": 10411}


@dataclass(frozen=True)
class Case:
    """Tissue ranges, whose first is scored; and the same model for `curve_fit`, with that parameter second."""

    label: str
    scan: sp.Scan
    ranges: dict[str, tuple[float, float]]
    noise: Noise
    reference: tuple[Callable[..., np.ndarray], np.ndarray, tuple[float, ...]] | None = None
    background: float = 0
    is_image: bool = False
    options: dict[str, Any] = field(default_factory=dict)


def spoiled(flip: np.ndarray, amplitude: float, t1: float) -> np.ndarray:
    """The steady state at a TR of 15 ms."""
    return amplitude * np.sin(flip) * (1 - np.exp(-15 / t1)) / (1 - np.exp(-15 / t1) * np.cos(flip))


def cases() -> list[Case]:
    """Every model; the first also with each noise, at low SNR and with background."""
    t1rho, knee, mono = sp.Scan("t1rho", tsl=TIMES), {"T1rho": (20.0, 70.0)}, (decay, TIMES, (1, 40))
    flips, tumour = sp.standard_scan("pyruvate", "rf-compensated"), {"kPL": (0.03, 0.11)}
    recovery = (lambda t, a, t1, e: abs(a * (1 - (1 + e) * np.exp(-t / t1))), TI, (1, 1000, 0.95))
    stretched = (lambda t, a, T, beta: a * np.exp(-((t / T) ** beta)), LONG, (1, 40, 0.8))
    pools = (
        lambda t, a, long, f, short: a * (f * np.exp(-t / long) + (1 - f) * np.exp(-t / short)),
        LONG,
        (1, 50, 0.6, 6),
    )
    two_pools = {"T1rho_long": (30.0, 80.0), "fraction": (0.4, 0.8), "T1rho_short": (3.0, 10.0)}
    return [
        Case("t1rho, real", t1rho, knee, Gaussian(snr=42), mono),
        Case("t1rho, complex", t1rho, knee, Complex(snr=42)),
        Case("t1rho, Rician", t1rho, knee, Rician(snr=42)),
        Case("t1rho, real, SNR 10", t1rho, knee, Gaussian(snr=10), mono),
        Case("t1rho, complex, SNR 10", t1rho, knee, Complex(snr=10)),
        Case("t1rho, Rician, SNR 10", t1rho, knee, Rician(snr=10)),
        Case("t1rho, Rician, 70% background", t1rho, knee, Rician(snr=42), background=0.7),
        Case("t1rho, Rician, an image with uneven noise", t1rho, knee, Rician(snr=42), is_image=True),
        Case("t1rho, complex, network", t1rho, knee, Complex(snr=42), options={"estimator": "ann"}),
        Case("r1rho, Rician", sp.Scan("r1rho", tsl=TIMES), {"R1rho": (14, 50)}, Rician(snr=42)),
        Case("t2, Rician", sp.Scan("t2", te=np.arange(10, 161, 20)), {"T2": (30, 120)}, Rician(snr=42)),
        Case(
            "t2-epg, Rician",
            sp.Scan("t2-epg", te=np.arange(12, 121, 12)),
            {"T2": (30, 120), "B1": (0.7, 1.1)},
            Rician(snr=100),
        ),
        Case("t2star, Rician", sp.Scan("t2star", te=np.arange(4, 61, 8)), {"T2star": (10, 60)}, Rician(snr=42)),
        Case("adc, Rician", sp.Scan("adc", b=np.arange(0, 1401, 200)), {"ADC": (6e-4, 2e-3)}, Rician(snr=42)),
        Case("t1-ir, Rician", sp.Scan("t1-ir", ti=TI), {"T1": (300, 2000)}, Rician(snr=60), recovery),
        Case(
            "t1-vfa, Rician",
            sp.Scan("t1-vfa", flip=FLIP, tr=15),
            {"T1": (300, 2000)},
            Rician(snr=600),
            (spoiled, np.radians(FLIP), (1, 1000)),
        ),
        Case(
            "t1rho-stretched, real",
            sp.Scan("t1rho-stretched", tsl=LONG),
            knee | {"beta": (0.6, 1)},
            Gaussian(snr=100),
            stretched,
        ),
        Case("t1rho-biexp, real", sp.Scan("t1rho-biexp", tsl=LONG), two_pools, Gaussian(snr=200), pools),
        Case("pyruvate, Rician, known input", flips, tumour, Rician(sigma=154), options={"known": BOLUS}),
        Case("pyruvate, Rician, two steps", flips, {"kPL": (0.06, 0.08)}, Rician(sigma=154)),
        Case("pyruvate-inputless, Rician", sp.Scan("pyruvate-inputless", **flips.settings), tumour, Rician(sigma=154)),
    ]


def measure(case: Case) -> None:
    """Print one row."""
    rng, scan = np.random.default_rng(1), case.scan
    truth = {name: rng.uniform(*limits, LARGE) for name, limits in case.ranges.items()}
    tissue, name = rng.random(LARGE) >= case.background, next(iter(truth))
    data = sp.simulate(scan, truth | ({"S0": tissue * 1.0} if case.background else {}), noise=case.noise)
    if case.is_image:  # As after bias-field correction.
        data *= np.geomspace(1, 2, LARGE)[:, None]

    def fit(voxels: int) -> sp.Maps:
        part = data[:voxels].reshape(*IMAGES[voxels], -1) if case.is_image else data[:voxels]
        return sp.fit(scan, part, noise=case.noise.name, **case.options)

    repeats = 1 if case.options.get("estimator") else 3
    first = timed(lambda: fit(100))[0]
    small, medium, (large, maps) = (
        timed(lambda: fit(100), repeats)[0],
        timed(lambda: fit(10_000), repeats)[0],
        timed(lambda: fit(LARGE), repeats),
    )
    good = (maps.status.ravel() == 0) & tissue
    covered = np.mean((abs(maps[name].ravel() - truth[name]) < 1.96 * maps.sd[name].ravel())[good])
    own = ["", ""]
    if case.reference:
        equation, x, start = case.reference
        seconds, found = timed(lambda: loop(equation, x, data[:3000], start))
        own = [
            f"{LARGE / large / (3000 / seconds):.0f}",
            f"{np.nanmedian(abs(maps[name][:3000] / found[:, 1] - 1)):.0e}",
        ]
    rate = f"{LARGE / large / baseline_rate():.0f}"
    row(
        case.label,
        *map(in_baseline, (first, small, medium, large)),
        rate,
        *own,
        f"{good.sum() / tissue.sum():.1%}",
        f"{covered:.1%}",
    )


def main() -> None:
    """Print the table. Times are baseline seconds; the first call compiles whatever earlier rows have not."""
    header(
        "Fit",
        "First call",
        "100 voxels",
        "10,000",
        "2 million",
        "× baseline",
        "× its own `curve_fit`",
        "Median difference",
        "Good",
        "95% covers",
    )
    for case in cases():
        measure(case)
