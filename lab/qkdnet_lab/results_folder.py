"""The folder that a run writes to."""

import tempfile
from pathlib import Path

from qkdnet_deploy.user import User
from qkdnet_lab.reports.document import Report
from qkdnet_service.files import naming

FIGURES = "report-figures"
_PLAN = ("plan.json", "plan-links.csv", "plan-demands.csv", "plan-failures.csv")
_FILES = ("results.json", "results.csv", "samples.csv", "report.html", FIGURES, *_PLAN)


def write_result(path: Path, content: str | bytes) -> None:
    """A write that fails leaves the last one whole."""
    draft = path.with_name(f".{path.name}")
    with naming(path):
        try:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_report(out: Path, report: Report) -> None:
    write_result(out / "report.html", report.html())
    for name, content in report.figures():
        (out / FIGURES).mkdir(exist_ok=True)
        write_result(out / FIGURES / name, content)


def set_earlier_results_aside(out: Path, user: User) -> None:
    if earlier := [out / name for name in _FILES if (out / name).exists()]:
        folder = Path(tempfile.mkdtemp(prefix="earlier-", dir=out))
        for path in earlier:
            path.rename(folder / path.name)
        user.remark(f"The results that were in {out} are now in {folder}")
