"""Which runs a study still lacks, and whether the saved ones belong to it."""

import shutil
from typing import NamedTuple, NoReturn

import fastrl
from fastrl import checks
from fastrl.progress import Bar
from fastrl.studies.crews import Crew, Missing
from fastrl.studies.grid import Grid
from fastrl.studies.records import Cell, Key
from fastrl.studies.store import Store
from fastrl.studies.work import Sizing, Workshop


class Agenda(NamedTuple):
    cells: list[Cell]
    missing: Missing
    reused: int

    @property
    def runs(self) -> int:
        return sum(len(seeds) for _, seeds in self.missing)


def draw_up(grid: Grid, crew: Crew, store: Store, progress: bool | None) -> Agenda:
    """Build each model once. Every refusal comes from here, before anything is written."""
    _require_same_settings(grid, store)
    requests = grid.requests()[::-1]  # the largest is the likeliest to be refused
    # Models saved but not asked for are checked too, since the folder's report shows them all.
    others = list({cell.request for cell in store.cells.values()} - set(requests))
    with Bar("checking models", len(requests) + len(others), progress) as bar:
        calls = [(request, len(grid.seeds), grid.models) for request in requests]
        surveys = crew.map(Workshop.survey, calls, bar)
        digests = {r: survey.digest for r, survey in zip(requests, surveys, strict=True)}
        try:
            found = crew.map(Workshop.digest, [(request,) for request in others], bar)
        except ValueError as error:
            was = store.settings["family"]
            _refuse(store, f"of {was}, with a model that cannot be built now ({error})")
        digests |= zip(others, found, strict=True)
    for cell in store.cells.values():
        if digests[cell.request] != cell.digest:
            was, now = store.settings["family"], grid.family.name
            _refuse(store, f"of {was} at {cell.request}, and {now} now builds a different model")
    sizings: dict[Key, Sizing] = {}
    for sizing in (sizing for survey in surveys[::-1] for sizing in survey.sizings):
        cell = sizing.cell
        twin = store.cells.get(cell.key, sizings.setdefault(cell.key, sizing).cell)
        if twin.digest != cell.digest:
            raise ValueError(
                f"{twin.request} and {cell.request} give different models of the same size "
                f"({cell.key.states:,} states); ask for sizes that the family can tell apart"
            )
    missing = []
    for key, sizing in sizings.items():
        saved = set(store.read(key).seeds.tolist()) if key in store.cells else set()
        if seeds := [seed for seed in grid.seeds if seed not in saved]:
            missing.append((sizing, seeds))
    lacking = sum(len(seeds) for _, seeds in missing)
    _require_disk(store, lacking * grid.bytes_per_result)
    cells = [sizing.cell for sizing in sizings.values()]
    return Agenda(cells, missing, len(cells) * len(grid.seeds) - lacking)


def _require_same_settings(grid: Grid, store: Store) -> None:
    if not store.cells:
        return
    if (version := store.settings["versions"]["fastrl"]) != fastrl.__version__:
        _refuse(store, f"of fastrl version {version}, and this is {fastrl.__version__}")
    if (episodes := store.settings["episodes"]) != grid.episodes:
        _refuse(store, f"of {episodes:,} episodes, and this study asks for {grid.episodes:,}")
    identities = {name: agent.identity for name, agent in grid.agents.items()}
    for key, cell in store.cells.items():
        if (now := identities.get(key.agent, cell.identity)) != cell.identity:
            change = f"from {cell.identity} to {now}"
            _refuse(store, f"of the agent {key.agent!r}, whose settings or code changed {change}")


def _refuse(store: Store, conflict: str) -> NoReturn:
    raise ValueError(
        f"{store.folder} holds runs {conflict}. Nothing was overwritten; use another folder"
    )


def _require_disk(store: Store, size: int) -> None:
    if store.folder is None:
        return
    folder = store.folder.absolute()
    free = shutil.disk_usage(next(p for p in (folder, *folder.parents) if p.exists())).free
    if size > free:
        raise checks.TooLargeError(
            f"the study would need {checks.format_bytes(size)} in {store.folder}, and "
            f"{checks.format_bytes(free)} is free; make room or use another folder"
        )
