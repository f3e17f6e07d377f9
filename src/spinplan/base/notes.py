"""Notes say what was done. Warnings are the notes that cast doubt on a result."""

#: The starts of the notes that are warnings. They are in the text, so that they last in stored summaries.
WARNING, MISFIT = "Warning: ", "Misfit: "


def is_warning(note: str) -> bool:
    """Whether a note casts doubt on the result."""
    return note.startswith((WARNING, MISFIT))


def headed(note: str) -> str:
    """A note as a terminal shows it, with its kind in front."""
    return WARNING + note.removeprefix(WARNING) if is_warning(note) else f"Note: {note}"
