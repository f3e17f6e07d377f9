"""Long work off the server's thread, with progress, a way to cancel, and its faults in words."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from spinplan.base import progress
from spinplan.base.errors import InputError

#: Set when the app stops, which ends every job at its next step.
STOPPING = threading.Event()


class Fault(NamedTuple):
    """What went wrong, and the control that it should stand beside."""

    control: str
    message: str


class _ControlError(InputError):
    """Bad input whose control is known."""

    def __init__(self, control: str, message: str) -> None:
        super().__init__(message)
        self.control = control


class _Cancelled(BaseException):
    """Unwinds a job. It is no `Exception`, so that no handler of faults on the way takes it."""


@contextmanager
def blaming(control: str) -> Iterator[None]:
    """Bad input that is found meanwhile belongs to this control, unless it already has one."""
    try:
        yield
    except _ControlError:
        raise
    except InputError as error:
        raise _ControlError(control, str(error)) from error


class Job:
    """One piece of work. `label` and `share` say how far it is; `share` is None where that is not known."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.share: float | None = None
        self.is_cancelled = False

    def cancel(self) -> None:
        """End the work at its next step, and drop its result."""
        self.is_cancelled = True

    async def run[T](self, work: Callable[[], T], blame: Callable[[str], str]) -> T | Fault | None:
        """The result of `work`, or its fault; None if it was cancelled. `blame` finds the control for a message."""
        outcome = await asyncio.to_thread(self._outcome, work, blame)
        return None if self.is_cancelled else outcome

    def _outcome[T](self, work: Callable[[], T], blame: Callable[[str], str]) -> T | Fault | None:
        progress.listener.set(self._hear)  # The thread has its own copy of the context.
        try:
            return None if self.is_cancelled else work()
        except _Cancelled:
            return None
        except InputError as error:
            control = error.control if isinstance(error, _ControlError) else blame(str(error))
            return Fault(control, str(error))
        except MemoryError:
            return Fault(blame(""), "There is not enough memory for this job.")
        except Exception as error:  # The page must say something, and the other tabs must go on.
            logging.getLogger(__name__).exception("A job failed.")
            return Fault(blame(""), f"spinplan failed with {type(error).__name__}: {error}. The terminal has more.")

    def _hear(self, label: str, done: int, total: int | None) -> None:
        if self.is_cancelled or STOPPING.is_set():
            raise _Cancelled
        self.label, self.share = label, done / total if total else None
