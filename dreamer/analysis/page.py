"""All files of a report, among them an HTML page with its figures and videos embedded."""

import base64
import html
from collections.abc import Iterator, Sequence

import matplotlib
from matplotlib.figure import Figure

from dreamer.analysis import plots, tables, videos
from dreamer.analysis.comparison import Comparison
from dreamer.storage.run_folder import folder_name

MAX_VIDEO_RUNS, MAX_VIDEO_BYTES = 12, 30_000_000

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: auto; padding: 1rem; color: #222; }}
h1, h2, li, figcaption {{ overflow-wrap: anywhere; }}
h2 {{ font-size: 1.15rem; margin-top: 2rem; }}
.grid {{ display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(min(22rem, 100%), 1fr)); }}
.wide {{ grid-template-columns: repeat(auto-fill, minmax(min(32rem, 100%), 1fr)); }}
figure {{ margin: 0; }}
figcaption {{ color: #555; font-size: 0.85rem; }}
img {{ width: 100%; }}
.scroll {{ overflow-x: auto; }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums; }}
th, td {{ border-bottom: 1px solid #ddd; padding: 0.3rem 0.7rem; text-align: left; white-space: nowrap; }}
.flags {{ background: #fff4d6; border-left: 4px solid #e0a100; padding: 0.6rem 1rem 0.6rem 2rem; }}
</style>
<h1>{title}</h1>
{body}
</html>
"""


def report_files(comparison: Comparison, width: float | None = None) -> dict[str, bytes]:
    """With a `width` in inches, the figures are made for print at that size."""
    files: dict[str, bytes] = {}

    def save(name: str, figure: Figure) -> bytes:
        files.update({f"{name}.{format_}": plots.encode(figure, format_, bool(width)) for format_ in ("png", "pdf")})
        return files[f"{name}.png"]

    def draw_curves(name: str, by_time: bool) -> list[str]:
        """One file has all tasks. The page has a figure for each, so that they wrap on a narrow screen."""
        save(name, plots.curves(comparison, comparison.tasks, by_time, width))
        figures = ((task, plots.curves(comparison, [task], by_time)) for task in comparison.tasks)
        return [embedded(plots.encode(figure, "png"), task) for task, figure in figures]

    with matplotlib.rc_context(plots.STYLE | (plots.PRINT if width else {})):  # type: ignore[arg-type]
        curves = draw_curves("curves", by_time=False)
        by_time = draw_curves("curves-by-time", by_time=True) if comparison.clock else []
        summaries = [
            embedded(save(f"{name}-{folder_name(scale.name.replace(' ', '-'))}", plot(comparison, scale, width)), name)
            for scale in comparison.scales
            for name, plot in (("aggregates", plots.aggregates), ("profiles", plots.profiles))
        ]
    clips, notes = [], comparison.notes
    for name, caption, gif in _videos(comparison, notes):
        files |= {name: gif} if name else {}
        clips.append(embedded(gif, caption, video=True))

    scores, settings = tables.score_tables(comparison), tables.settings_table(comparison)
    parts = [
        f"<p>{len(comparison.runs):,} runs. Lines are means over seeds, dotted where some are missing. "
        "Bands are 95% bootstrap intervals.</p>",
        flagged(comparison.flags),
        *(f"<p>{html.escape(note)}</p>" for note in notes),
        _grid("Learning curves", curves),
        _grid(f"Learning curves by {comparison.time_unit.lower()}", by_time),
        *map(tables.to_html, scores),
        _grid("Aggregates and performance profiles", summaries, "wide"),
        tables.to_html(settings) if settings.rows else "",
        _grid("Videos", clips, "wide"),
    ]
    texts = tables.csv_files(comparison) | {
        "as-peers.yaml": tables.as_peers(comparison),
        "scores.md": tables.to_markdown(scores, comparison.flags),
        "scores.tex": tables.to_latex(scores, comparison.flags),
        "index.html": PAGE.format(title=f"Report on {html.escape(comparison.metric)}", body="\n".join(parts)),
    }
    return files | {name: text.encode(errors="replace") for name, text in texts.items()}


def _videos(comparison: Comparison, notes: list[str]) -> Iterator[tuple[str, str, bytes]]:
    """Each video's file name (or none), caption and GIF, from the first run of each group. Gaps go into `notes`."""
    runs, size = [group[0] for group in comparison.groups.values() if group[0].path.is_dir()], 0
    if runs[MAX_VIDEO_RUNS:]:
        notes.append(f"Videos are shown for the first {MAX_VIDEO_RUNS} of {len(runs)} pairs of task and label.")
    for run in runs[:MAX_VIDEO_RUNS]:
        try:
            progression, dreams = videos.progression(run.path), videos.logged_videos(run.path, "train_openl_", 1)
        except videos.DAMAGED:
            notes.append(f"There are no videos of {run}, since an event file in {run.place} is damaged.")
            continue
        name = folder_name(f"{run.label}-{run.task}")
        found = [(f"progression-{name}.gif", f"{run}: as training went on", progression)]
        found += [("", f"{run}: truth, the model's prediction and its error", gif) for gif in dreams.values()]
        for file, text, gif in found:
            if gif and (size := size + len(gif)) <= MAX_VIDEO_BYTES:
                yield file, text, gif
    if size > MAX_VIDEO_BYTES:
        notes.append(f"The last videos are left out, to stay within {MAX_VIDEO_BYTES // 10**6} MB.")


def flagged(flags: Sequence[str]) -> str:
    items = "".join(f"<li>{html.escape(flag)}</li>" for flag in flags)
    return f'<ul class="flags">{items}</ul>' if items else ""


def embedded(image: bytes, text: str, video: bool = False) -> str:
    source = f"data:image/{'gif' if video else 'png'};base64,{base64.b64encode(image).decode()}"
    caption = f"<figcaption>{html.escape(text)}</figcaption>" if video else ""
    return f'<figure><img src="{source}" alt="{html.escape(text)}">{caption}</figure>'


def _grid(title: str, figures: list[str], kind: str = "") -> str:
    return f'<h2>{title}</h2>\n<div class="grid {kind}">{"".join(figures)}</div>' if figures else ""
