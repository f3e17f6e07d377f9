"""The usual ways in which tissue and scanners depart from the built-in models, each at a typical size."""

from collections.abc import Callable

from spinplan.declaration.departure import Departure


def of_decay(time: Callable[..., float]) -> dict[str, Departure]:
    """Those of any one decay. `time` gives its time constant, in ms, from the model's parameters."""
    return {
        "short pool": Departure(
            "25% of the signal in a short pool of 6 ms",
            {"T1rho_long": time, "T1rho_short": 6, "fraction": 0.75},
            "t1rho-biexp",
        ),
        "fluid": Departure("10% fluid", {"T1rho": time, "fluid_fraction": 0.1}, "t1rho-fluid"),
    }


def of_spin_lock(time: Callable[..., float]) -> dict[str, Departure]:
    """Those, and the fields under which a spin lock is played."""
    return of_decay(time) | {
        "B0": Departure("B0 within ±100 Hz, plain lock of 500 Hz", {"T1rho": time, "B0": (-100, 100)}, "t1rho-bloch"),
        "B1": Departure("B1 within ±15%, plain lock of 500 Hz", {"T1rho": time, "B1": (0.85, 1.15)}, "t1rho-bloch"),
    }


WRONG_FLIP = {"B1": Departure("B1 within ±20%", {"B1": (0.8, 1.2)})}

OF_PYRUVATE = WRONG_FLIP | {
    "R1P": Departure("T1 of pyruvate from 20 to 45 s", {"R1P": (1 / 45, 1 / 20)}),
    "R1L": Departure("T1 of lactate from 15 to 35 s", {"R1L": (1 / 35, 1 / 15)}),
    "blood": Departure("10% blood, which converts nothing", {"vb": 0.1}, "pyruvate-vascular"),
}
