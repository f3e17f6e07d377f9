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
    AMBIGUOUS = 10
    POOR_FIT = 11

    @property
    def label(self) -> str:
        """The code in words."""
        return self.name.lower().replace("_", " ")

    @property
    def meaning(self) -> str:
        """What the code says about a voxel, in a sentence."""
        return _MEANINGS[self]


_MEANINGS = {
    Status.OK: "The fit gave an estimate.",
    Status.OUTSIDE_MASK: "It lies outside the mask, so it was not fitted.",
    Status.NO_SIGNAL: "Noise alone explains its data.",
    Status.NOT_CONVERGED: "The fit had not settled when it ran out of steps.",
    Status.AT_BOUND: "The best fit lies on a limit of a target, as for a decay that is flat or rises.",
    Status.NOT_IDENTIFIABLE: "Its data does not pin a target down: the error is as large as the value.",
    Status.INVALID_DATA: "Its data, or a map that was given as known, has a value that cannot be used.",
    Status.OUTSIDE_TRAINING: "Its data lies beyond the range that the network was trained on.",
    Status.BELOW_THRESHOLD: "One of its maps is below the threshold that was asked for.",
    Status.INCONSISTENT_PHASE: "Its phase turns between measurements, which the network cannot follow.",
    Status.AMBIGUOUS: "Two values of a target, far apart, fit its data equally well.",
    Status.POOR_FIT: "It holds a signal, but no curve of the model comes near it, as in a ghost or a vessel.",
}
