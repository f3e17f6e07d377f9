"""Size limits, set above real use and checked before memory is taken. docs/files.md lists them."""

from dataclasses import dataclass

from spinplan.base.errors import InputError


@dataclass(frozen=True)
class Limit:
    """The most of one thing that spinplan accepts."""

    what: str
    most: int

    def check(self, amount: float, source: object) -> None:
        """Refuse `source` if it holds more than the limit."""
        if not amount <= self.most:
            raise InputError(f"{source} has {amount:,.0f} {self.what}; the limit is {self.most:,}.")


VOXELS = Limit("voxels", 2**27)
SAMPLES = Limit("samples", 2**30)
MEASUREMENTS = Limit("measurements", 4096)
DESIGNED = Limit("measurements to design", 256)
GRID = Limit("grid points", 20_000)
STARTS = Limit("starts", 1000)
SWEPT = Limit("values", 100)
TRIALS = Limit("trials", 10_000_000)
TEXT_BYTES = Limit("bytes", 16 * 2**20)
NESTING = Limit("levels of nesting", 32)
COILS = Limit("coils", 4096)
