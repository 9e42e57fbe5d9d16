"""The page's words, as HTML that needs no script: its title, its verdict, its events and its key.

Every name and sentence that comes from a source is escaped here.
"""

import re
from collections.abc import Iterable, Sequence
from html import escape

from handspring.envs.terms.term import Marker
from handspring.replay.frames import Stretch
from handspring.replay.story import Kind, Measure, Verdict

# After a separator, or before a capital that has much of its word still to come.
_BREAKS = re.compile(r"(?<=\w\w[_/\\])|(?<=[a-z])(?=[A-Z][^\s_]{16})")


def css_color(color: Iterable[float]) -> str:
    red, green, blue, *_ = (round(255 * part) for part in color)
    return f"rgb({red} {green} {blue})"


def breakable(text: str) -> str:
    """A file's name may be one long word. It then breaks between its parts, and not inside one."""
    return "<wbr>".join(map(escape, _BREAKS.split(text)))


def verdict_section(verdict: Verdict | None) -> str:
    if verdict is None:
        return ""
    reasons = "".join(f"<p>{breakable(reason)}</p>" for reason in verdict.reasons)
    return (
        f'<section id="verdict" class="{"failed" * verdict.failed}">'
        f'<h2 id="outcome">{escape(verdict.summary)}</h2>{reasons}</section>'
    )


def events_section(stretches: Sequence[Stretch], dt: float, verdict: Verdict | None) -> str:
    """A cause is given once, so a row leaves out what the verdict or an earlier row has said."""
    rows, said = [], " ".join(verdict.reasons if verdict else [])
    for stretch in stretches:
        event, ends = stretch.event, (stretch.first, stretch.last)
        time = " to ".join(dict.fromkeys(f"{frame * dt:.2f}" for frame in ends))
        fresh = " ".join(words for words in (event.cause, event.remedy) if words not in said)
        said += fresh
        rows.append(
            f"<li><button>{_symbol(event.kind)}<span>{escape(event.label)}</span>"
            f"<time>{time} s</time></button>{f'<p>{breakable(fresh)}</p>' if fresh else ''}</li>"
        )
    numbered = any(stretch.event.label.startswith("Episode ") for stretch in stretches)
    note = "<p>An episode is one attempt. When it ends, the character starts again.</p>" * numbered
    listing = f'<h2>What happened</h2>{note}<ol id="events">{"".join(rows)}</ol>'
    return f"<section>{listing}</section>" if rows else ""


def key_rows(
    colors: dict[str, list[tuple[float, ...]]],
    has_skin: bool,
    has_ghost: bool,
    markers: Iterable[Marker],
    kinds: Iterable[Kind],
    measures: Iterable[Measure],
) -> str:
    """What each colour, arrow, mark and curve of this page means. `colors` are by their owner."""
    rows = []
    if has_skin:
        rows.append(
            '<label><input id="skin" type="checkbox" checked autocomplete="off">'
            "The character's own mesh. Turn it off to see the simulated body</label>"
        )
        colors = {n.replace("The character", "The simulated body"): c for n, c in colors.items()}
    for name, own in colors.items():
        stripes = ", ".join(map(css_color, [*own, own[-1]]))
        swatch = f'<i class="swatch" style="background: linear-gradient({stripes})"></i>'
        rows.append(swatch + escape(name))
    if has_ghost:
        rows.append(
            '<label><input id="ghost" type="checkbox" checked autocomplete="off">'
            "The green ghost, or reference: the motion that the character tries to match</label>"
        )
    for marker in markers:
        shape = "ball" if marker.tip is None else "arrow"
        swatch = f'<i class="swatch {shape}" style="background: {css_color(marker.color)}"></i>'
        rows.append(swatch + escape(marker.label))
    rows.append('<i class="swatch squares"></i>Each square of the ground is 1 m across')
    rows += [f"{_symbol(kind)}{escape(kind.name)}, on the timeline" for kind in kinds]
    rows += [
        f'<i class="swatch curve"></i><p><b>{escape(one.name)}.</b> {escape(one.meaning)}</p>'
        for one in measures
    ]
    return "".join(f"<li>{row}</li>" for row in dict.fromkeys(rows))


def _symbol(kind: Kind) -> str:
    color = css_color(kind.color)
    return f'<i class="symbol" style="--kind: {color}" aria-hidden="true">{escape(kind.symbol)}</i>'
