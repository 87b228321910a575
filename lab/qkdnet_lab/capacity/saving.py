"""Writes a plan's report, and its figures as JSON and CSV."""

from pathlib import Path

from qkdnet_core.settings.model import Network
from qkdnet_deploy.user import User
from qkdnet_lab.capacity.results import NetworkPlan
from qkdnet_lab.reports.network_plan import report, rows_for_csv
from qkdnet_lab.results_folder import set_earlier_results_aside, write_report, write_result
from qkdnet_lab.spreadsheets import csv_text


def save_plan(title: str, network: Network, plan: NetworkPlan, out: Path, user: User) -> None:
    out.mkdir(parents=True, exist_ok=True)
    set_earlier_results_aside(out, user)
    write_result(out / "plan.json", plan.model_dump_json(indent=2))
    for name, rows in rows_for_csv(plan).items():
        write_result(out / name, csv_text(rows))
    write_report(out, report(title, network, plan))
