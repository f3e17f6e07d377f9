"""Where a verb puts its results."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from spinplan.base.progress import quoted_command
from spinplan.io.outputs import check_output, output_folder


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """Whether and where to save.

    Attributes:
        output: The folder for the results. Without it nothing is written; `save` can do that later.
        report: Also write report.html.
    """

    output: str | Path | None = None
    report: bool = True

    def check_output(self) -> None:
        """Refuse, before any long work, a folder that cannot be written."""
        if self.output is not None:
            check_output(Path(self.output))

    def write(
        self,
        kind: str,
        inputs: Iterable[Path],
        files: Callable[[Path], None],
        page: Callable[[ModuleType, str | None], str] | None = None,
        *,
        overlap: bool = False,
    ) -> None:
        """Publish what `files` writes into a folder, and the `page`, which is given `sp.report` and the command.

        With `overlap`, the page is drawn while the files are written, which pays where they are large.
        """
        if self.output is None:
            return
        with output_folder(Path(self.output), kind=kind, inputs=inputs) as folder, ThreadPoolExecutor(1) as writer:
            writing = None
            if overlap:
                writing = writer.submit(files, folder)
            else:
                files(folder)
            if page and self.report:
                from spinplan import report  # Matplotlib is slow to load, and most calls draw nothing.

                (folder / "report.html").write_text(page(report, quoted_command()), encoding="utf-8")
            if writing:
                writing.result()
