"""The manager's routes for experiments."""

import asyncio
import io
import zipfile
from collections.abc import Callable
from typing import Annotated, Any, Self

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field, model_validator

from qkdnet_core.settings.fields import Settings
from qkdnet_core.settings.problems import SettingsError
from qkdnet_core.settings.reading import SettingsFile
from qkdnet_lab import reports
from qkdnet_lab.experiments.definition import BUILT_IN, Experiment, built_in
from qkdnet_lab.experiments.results import Run, RunSummary
from qkdnet_lab.experiments.runner import Runner
from qkdnet_lab.experiments.tables import as_csv, samples_csv
from qkdnet_service.web import Refusal, json_body, read_json


class NewRun(Settings):
    name: str | None = Field(default=None, description="A built-in experiment.")
    definition: str | None = Field(default=None, description="Or an experiment file's text.")
    source: str = Field(default="the definition", max_length=500, description="Its name in errors.")
    link: str | None = Field(default=None, description="A link's id. Default: the first.")
    quick: bool = False

    @model_validator(mode="after")
    def _one_experiment(self) -> Self:
        if (self.name is None) == (self.definition is None):
            raise ValueError("needs either `name` or `definition`")
        return self


def experiments_router(runner: Runner, first_link: Callable[[], str]) -> APIRouter:
    router = APIRouter(prefix="/experiments")

    @router.get("")
    async def list_runs() -> list[RunSummary]:
        return runner.archive.summaries()

    @router.post("", status_code=202, openapi_extra=json_body(NewRun))
    async def start_run(request: Request) -> RunSummary:
        new = await read_json(request, NewRun)
        try:
            text = (new.definition or "").encode()
            file = (
                built_in(new.name)
                if new.name is not None
                else await asyncio.to_thread(SettingsFile, text, new.source)
            )
            return await runner.start(file, new.name, new.link or first_link(), new.quick)
        except SettingsError as error:
            raise Refusal(400, str(error)) from None

    @router.get("/built-in")
    def list_built_in() -> list[dict[str, Any]]:
        described = {name: built_in(name).validated(Experiment) for name in BUILT_IN}
        return [
            {"name": n, "title": e.title, "description": e.description}
            for n, e in described.items()
        ]

    @router.get("/comparison.html", **_gives("text/html"))
    async def compare_runs(
        run: Annotated[list[str], Query(min_length=2, max_length=6)],
    ) -> Response:
        runs = [await runner.results(run_id) for run_id in run]
        return _html(await asyncio.to_thread(lambda: reports.compare(runs).html()))

    @router.get("/{run_id}")
    async def show_run(run_id: str) -> RunSummary:
        return runner.summary(run_id)

    @router.post("/{run_id}/cancel")
    async def cancel_run(run_id: str) -> RunSummary:
        await runner.cancel(run_id)
        return runner.summary(run_id)

    @router.delete("/{run_id}", status_code=204)
    async def delete_run(run_id: str) -> None:
        if runner.summary(run_id).state == "running":
            raise Refusal(409, "the run is not over; cancel it first")
        runner.archive.delete(run_id)

    @router.get("/{run_id}/results.json")
    async def download_json(run_id: str) -> Run:
        return await runner.results(run_id)

    @router.get("/{run_id}/results.csv", **_gives("text/csv"))
    async def download_csv(run_id: str) -> Response:
        text = await asyncio.to_thread(as_csv, await runner.results(run_id))
        return Response(text, media_type="text/csv")

    @router.get("/{run_id}/report.html", **_gives("text/html"))
    async def download_report(run_id: str) -> Response:
        run = await runner.results(run_id)
        return _html(await asyncio.to_thread(lambda: reports.report(run).html()))

    @router.get("/{run_id}/samples.csv", **_gives("text/csv"))
    async def download_samples(run_id: str) -> Response:
        text = await asyncio.to_thread(samples_csv, await runner.results(run_id))
        return Response(text, media_type="text/csv")

    @router.get("/{run_id}/figures.zip", **_gives("application/zip"))
    async def download_figures(run_id: str) -> Response:
        archive = await asyncio.to_thread(_zipped_figures, await runner.results(run_id))
        return Response(archive, media_type="application/zip")

    return router


def _gives(media_type: str) -> dict[str, Any]:
    """For OpenAPI. A `response_class` with this type would claim it for the errors too."""
    content = {media_type: {"schema": {"type": "string"}}}
    return {"response_class": Response, "responses": {200: {"content": content}}}


def _zipped_figures(run: Run) -> bytes:
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in reports.report(run).figures():
            archive.writestr(name, content)
    return file.getvalue()


def _html(page: str) -> Response:
    return Response(page, media_type="text/html")
