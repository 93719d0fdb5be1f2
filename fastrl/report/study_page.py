"""A study's report: one HTML file that loads nothing and runs nothing."""

import base64
from html import escape
from pathlib import Path

from fastrl.files import replacing
from fastrl.studies import Study
from fastrl.studies.tables import NOT_BENT, fit_table, label, size_table

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto;
 padding: 0 1rem; color: #1c1c1c; background: white }}
h1 {{ font-size: 1.6rem; overflow-wrap: anywhere }}
h2 {{ font-size: 1.15rem; margin-top: 2rem }}
img {{ max-width: 100% }}
.curves {{ zoom: 0.66 }}
.wide {{ overflow-x: auto }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums }}
th, td {{ padding: 0.2rem 0.7rem; border-bottom: 1px solid #ddd; text-align: right;
 white-space: nowrap }}
th:first-child, td:first-child, .settings td {{ text-align: left; white-space: normal }}
.settings th {{ text-align: left }}
.warning {{ background: #fff4d6; border-left: 4px solid #c98a00; padding: 0.5rem 1rem }}
.note {{ color: #555 }}
</style>
</head>
<body>
<h1>{title}</h1>
{warning}
<img src="{scaling}" alt="Regret, throughput and memory against the number of states">
<h2>Exponents</h2>
{fits}
<p class="note">Each is the slope of the mean on log-log axes. Regret is fitted only where it has
bent. Bands and intervals are 95%, and cover the variation between seeds and, if several were
drawn, between models; they do not say whether a power law holds. Memory is computed, not sampled.
</p>
<h2>Sizes and hardness</h2>
{sizes}
<p class="note">A larger model is not always harder. The min gap is the least that a wrong action
loses, and the span is the widest range of optimal values within a stage. Regret has bent once its
rate over the last half of the run is a tenth of its highest. Speed is on one thread, and memory is
for the model and one run.</p>
<h2>Regret curves</h2>
<img class="curves" src="{curves}" alt="Cumulative regret against episodes, for each size">
<h2>Latest settings</h2>
<div class="settings">{settings}</div>
</body>
</html>
"""
_MOST_LISTED = 32


def write_page(study: Study, images: dict[str, bytes], path: Path) -> None:
    early = [
        f"{label(series)} at S = {', '.join(states)}"
        for series, points in study.series.items()
        if (states := [str(point.size.states) for point in points if not point.size.bent])
    ]
    warning = f"<strong>Not bent:</strong> {escape('; '.join(early))}. {NOT_BENT}"
    page = _PAGE.format(
        title=escape(study.title),
        warning=f'<p class="warning">{warning}</p>' * bool(early),
        fits=_table(*fit_table(study.fits)) if study.fits else "<p>A fit needs two sizes.</p>",
        sizes=_table(*size_table(study.sizes)),
        settings=_table(["setting", "value"], _settings(study)),
        **{
            name: "data:image/png;base64," + base64.b64encode(image).decode()
            for name, image in images.items()
        },
    )
    with replacing(path, "w", encoding="utf-8") as file:
        file.write(page)


def _settings(study: Study) -> list[list[str]]:
    rows = []
    for name, value in (study.settings | study.settings["versions"]).items():
        if name in ("checkpoints", "versions") or value is None:
            continue
        if isinstance(value, dict):
            value = "; ".join(k if k == v else f"{k} = {v}" for k, v in value.items())
        elif isinstance(value, list):
            more = f", ... ({len(value):,} in all)" * (len(value) > _MOST_LISTED)
            value = ", ".join(map(str, value[:_MOST_LISTED])) + more
        rows.append([name, str(value)])
    return rows


def _table(header: list[str], rows: list[list[str]]) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    body = "".join(row("td", cells) for cells in rows)
    return f'<div class="wide"><table>\n{row("th", header)}{body}</table></div>'
