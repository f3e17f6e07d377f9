"""Why a voxel has no estimate."""

from enum import IntEnum


class Status(IntEnum):
    """The codes of a status map. Every map is NaN wherever the code is not 0."""

    OK = 0
    OUTSIDE_MASK = 1
    NO_SIGNAL = 2
    NOT_CONVERGED = 3
    AT_BOUND = 4
    NOT_IDENTIFIABLE = 5
    INVALID_DATA = 6
    OUTSIDE_TRAINING = 7
    BELOW_THRESHOLD = 8
    INCONSISTENT_PHASE = 9

    @property
    def label(self) -> str:
        """The code in words."""
        return self.name.lower().replace("_", " ")
