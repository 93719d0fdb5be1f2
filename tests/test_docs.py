"""The examples at a small size, and every snippet in the manual."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def example(name, *args):
    result = runpy.run_path(ROOT / "examples" / f"{name}.py")["main"](*args)
    assert Path(f"{name}.png").stat().st_size > 0
    return result


def test_lock():
    growth = {name: late / early for name, (early, late) in example("lock", (8, 14), 32).items()}
    assert growth["epsilon-greedy"] > 30
    assert max(growth["ucbvi"], growth["rmax"]) < 6


def test_pac():
    measured, bound = example("pac", (10, 10**10), 20)
    assert np.less(measured, bound).all()
    assert measured[0] > 1e-3 > measured[1]


def test_simulation_lemma():
    for error, bound in example("simulation_lemma", 10).values():
        assert ((error > 0) & (error <= bound)).all()


def test_regret_bound():
    runs, bound = example("regret_bound", 3000)
    assert all((run.regret <= bound).all() for run in runs.values())


def test_own_agent():
    regret = example("own_agent", 400, 16)
    assert regret[-1] - regret[199] < 0.2 * regret[199]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run_and_links_lead_somewhere(page, cli):
    """Blocks marked sh hold set-up or long jobs; python and console blocks are run, in order."""
    text, names = page.read_text(), {"__name__": "snippet"}
    for language, code in re.findall(r"```(python|console)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for command in re.findall(r"^\$ (?:uv run )?fastrl (.*)", code, re.MULTILINE):
            result = cli(*shlex.split(command, comments=True))
            assert result.exit_code == 0, f"{command}: {result.stderr}"
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
