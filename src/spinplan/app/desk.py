"""What the two screens' states have in common: one job at a time, of which only the latest counts."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Self

from spinplan.app.calls import Spelt
from spinplan.app.jobs import Fault, Job
from spinplan.base.arguments import as_options


class Desk:
    """The state behind a screen of one browser tab. It outlives a reload, and so does its job.

    Its values are replaced and never changed in place, so a job and a duplicated tab can safely share them.

    Attributes:
        models: Those on offer, by name.
        job: The work in progress.
        fault: Why the last work failed.
        watcher: Called whenever there is something new to show.
    """

    def __init__(self, models: Mapping[str, Spelt]) -> None:
        self.models = models
        self.job: Job | None = None
        self.fault: Fault | None = None
        self.watcher: Callable[[], None] = lambda: None

    def duplicate(self) -> Self:
        """The same state for another tab, which then goes its own way."""
        other = copy(self)
        other.job = None
        return other

    def cancel(self) -> None:
        """End the work in progress."""
        if self.job:
            self.job.cancel()
        self.job = None
        self.watcher()

    async def perform[T](self, label: str, work: Callable[[], T], keep: Callable[[T], None], control: str) -> bool:
        """Do `work` in place of any in progress, and `keep` its result. A fault stands beside `control` by default.

        Returns:
            Whether it succeeded, with nothing newer having been asked for.
        """
        if self.job:
            self.job.cancel()
        job = self.job = Job(label)
        self.fault = None
        self.watcher()
        outcome = await job.run(work, lambda message: self.blame(message) or control)
        if outcome is None:
            return False
        self.job = None
        if isinstance(outcome, Fault):
            self.fault = outcome._replace(message=self.worded(outcome.message))
        else:
            keep(outcome)
        self.watcher()
        return self.fault is None

    def worded(self, message: str) -> str:
        """A message for this screen. What has no control is named as in the command that the screen shows."""
        return as_options(message)

    def blame(self, message: str) -> str | None:
        """The control that a message points at, if any."""
        return None
