"""Reading agents and models as they are written on the command line: ``name:key=value,...``."""

import dataclasses
import difflib
import inspect
import json
import pkgutil
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from fastrl import envs
from fastrl.learning.agent import Agent
from fastrl.model import MDP
from fastrl.model.task import KEYWORDS

_FILE_ENDINGS = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".arr", ".arrow", ".feather", ".npz")
_WORDS = {"true": True, "false": False, "none": None}


def _value(text: str) -> Any:
    """A number, a word such as true, a list such as 0.2,0.5 or 0.2,0.8/0.6,0.4, or else text."""
    rows = "],[".join(text.split("/"))
    for form in (text, f"[{text}]", f"[[{rows}]]"):
        try:
            return json.loads(re.sub(r"(?<![\d])\.(?=\d)", "0.", form))
        except ValueError:
            continue
    return _WORDS.get(text.lower(), text)


def split_spec(spec: str) -> tuple[str, dict[str, Any]]:
    name, _, rest = spec.partition(":")
    options: dict[str, Any] = {}
    for item in re.split(r",(?=\s*[\w-]+\s*=)", rest) if rest else ():
        key, equals, text = (part.strip() for part in item.partition("="))
        if not (equals and text) or key.replace("-", "_") in options:
            raise ValueError(
                f"cannot read {item!r} in {spec!r}; write each setting once, as key=value"
            )
        options[key.replace("-", "_")] = _value(text)
    return name.strip(), options


def _plain(name: str) -> str:
    return re.sub("[-_]", "", name.lower())


def _find(name: str, known: Iterable[str]) -> str | None:
    return next((option for option in known if _plain(option) == _plain(name)), None)


def _require_known(spec: str, options: Iterable[str], known: list[str]) -> None:
    for key in options:
        if key not in known:
            raise ValueError(f"{spec!r} has no setting {key!r}; it takes {', '.join(known)}")


def import_function(spec: str) -> Callable[..., Any]:
    """``module:function``, looked for in the current folder too."""
    if "" not in sys.path:
        sys.path.append("")
    try:
        return pkgutil.resolve_name(spec)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise ValueError(f"cannot import {spec!r} as module:function: {error}") from None


def read_agent(spec: str) -> Agent:
    from fastrl.learning.agents import KINDS

    name, options = split_spec(spec)
    if (kind := _find(name, KINDS)) is None:
        raise ValueError(f"there is no agent {name!r}; choose from {', '.join(KINDS)}")
    _require_known(kind, options, [field.name for field in dataclasses.fields(KINDS[kind])])
    if ":" in str(options.get("bonus")):
        options["bonus"] = import_function(options["bonus"])
    return KINDS[kind](**options)


def built_in(spec: str) -> tuple[Callable[..., MDP], dict[str, Any]] | None:
    """The function and the settings of a built-in model, or None if ``spec`` names none."""
    if (name := _find(spec.partition(":")[0], envs.BUILT_IN)) is None:
        return None
    make, options = envs.BUILT_IN[name], split_spec(spec)[1]
    own = [key for key in inspect.signature(make).parameters if key != "task"]
    _require_known(name, options, list(dict.fromkeys([*own, *KEYWORDS[:4]])))
    return make, options


def duration(horizon: int | None, discount: float | None) -> dict[str, Any]:
    return {k: v for k, v in (("horizon", horizon), ("discount", discount)) if v is not None}


def state_named(text: str, labels: Any) -> Any:
    """The label that prints as ``text``, or else ``text`` as a number if it is one."""
    for label in labels or ():
        if str(label) == text:
            return label
    return int(text) if re.fullmatch(r"-?\d+", text) else text


def named_states(start: str | None, terminal: tuple[str, ...], labels: Any) -> dict[str, Any]:
    """The task's keywords for states that were named in text."""
    task = {} if start is None else {"start": state_named(start, labels)}
    return task | ({"terminal": [state_named(s, labels) for s in terminal]} if terminal else {})


def is_file(spec: str) -> bool:
    return Path(spec).is_file() or spec.lower().endswith(_FILE_ENDINGS)


def make_gymnasium(spec: str) -> Any:
    import warnings

    from fastrl.model.gymnasium_import import UnknownEnvironmentError, make_environment

    # In "module:Env-v0:key=value" the first colon is Gymnasium's own.
    name, colon, rest = spec.rpartition(":") if "=" in spec else (spec, "", "")
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return make_environment(name or spec, **split_spec(colon + rest)[1])
    except UnknownEnvironmentError as error:
        close = difflib.get_close_matches(name.lower(), envs.BUILT_IN, 1)
        hint = (
            f"did you mean {close[0]}?"
            if close
            else f"the built-ins are {', '.join(envs.BUILT_IN)}"
        )
        raise ValueError(
            f"{error} There is no such file or built-in model either; {hint}"
        ) from None


def read_model(
    spec: str,
    horizon: int | None,
    discount: float | None,
    start: str | None,
    terminal: tuple[str, ...],
    columns: dict[str, str] | None = None,
    where: dict[str, str] | None = None,
    *,
    live: bool = False,
) -> Any:
    """An MDP or, if ``live`` allows it, a Gymnasium environment that has no model."""
    task, found = duration(horizon, discount), built_in(spec)
    if found is None and is_file(spec):
        from fastrl.cli.model_files import read_model_file

        return read_model_file(spec, task, start, terminal, columns, where)
    if columns or where:
        raise ValueError(f"--column and --where are for files, and {spec!r} is not one")
    task |= named_states(start, terminal, None)
    if found is not None:
        make, options = found
        settings = options | task
        for key, parameter in inspect.signature(make).parameters.items():
            if parameter.default is parameter.empty and key != "task" and key not in settings:
                raise ValueError(f"{spec} needs {key}; write {spec.partition(':')[0]}:{key}=...")
        return make(**settings)
    from fastrl.model.gymnasium_import import has_model

    env = make_gymnasium(spec)
    return env if live and not has_model(env) else MDP.from_gymnasium(env, **task)


def describe(spec: str, mdp: MDP) -> str:
    task = [f"horizon {mdp.horizon}"] * (mdp.horizon is not None)
    task += [f"discount {mdp.discount}"] * (mdp.discount < 1 or not task)
    return f"{spec}: {mdp.n_states:,} states, {mdp.n_actions:,} actions, {', '.join(task)}"
