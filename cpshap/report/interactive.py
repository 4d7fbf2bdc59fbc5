"""Altair charts with sliders and buttons that work in a static page, with no network."""

from __future__ import annotations

import html
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from string import Template
from typing import Any

import altair as alt
import vl_convert
from IPython.display import display

from cpshap.report.style import place_in_book, say

_CONFIG = {
    "background": "white",
    "view": {"stroke": None},
    "axis": {"labelFontSize": 12, "titleFontSize": 13, "titleFontWeight": "normal"},
    "legend": {"labelFontSize": 12, "titleFontSize": 12, "orient": "top"},
    "title": {"fontSize": 13, "anchor": "start"},
    "text": {"fontSize": 13},
}

# Vega cannot fit stacked views to their container, so the page sets each view's width itself.
_PAGE = Template("""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>$title</title>
<style>
body { margin: 0; padding: 8px; background: white; color: #222; font: 14px sans-serif; }
#chart svg { display: block; max-width: 100%; height: auto; }
.vega-bind label { display: flex; flex-wrap: wrap; gap: 8px; align-items: center; margin: 6px 0; }
.vega-bind input[type=range] { flex: 1; min-width: 120px; }
.vega-bind input[type=range] + span { min-width: 3em; }
.vega-bind input[type=checkbox], .vega-bind input[type=radio] { width: 20px; height: 20px; }
.vega-bind-radio { display: flex; flex-wrap: wrap; gap: 0 10px; }
.vega-bind-radio label { gap: 2px; }
#controls:has(input[type=checkbox]) {
  display: grid; grid-template-columns: repeat(auto-fill, minmax(135px, 1fr));
}
.vega-bind label:has(input[type=checkbox]) {
  flex-flow: row-reverse nowrap; justify-content: flex-end; margin: 4px 0;
}
#buttons { display: flex; flex-wrap: wrap; gap: 0 8px; }
#buttons button { font: inherit; min-height: 40px; margin: 4px 0; padding: 0 12px; }
#buttons button[aria-disabled=true] { opacity: 0.45; }
#readout:not(:empty) { min-height: 2.6em; margin: 6px 0; line-height: 1.3; }
@media print { #buttons { display: none; } }
</style>
<script>$library</script></head>
<body><div id="controls"></div><div id="buttons"></div>
<p id="readout" aria-live="polite"></p><div id="chart"></div>
<script>
const spec = $spec;
const chart = document.getElementById("chart");
let view;
const buttons = $buttons.map((button) => {
  const element = document.createElement("button");
  element.textContent = button.label;
  element.onclick = () => {
    if (button.enabled && !view.signal(button.enabled)) return;
    const values = Object.entries(button.sets).map(([name, next]) => [name, view.signal(next)]);
    values.forEach(([name, value]) => view.signal(name, value));
    view.runAsync();
  };
  document.getElementById("buttons").append(element);
  return { ...button, element };
});
function follow(signal, show) {
  show(view.signal(signal));
  view.addSignalListener(signal, (_, value) => show(value));
}
function setWidth(view, width) {
  if (view.vconcat) view.vconcat.forEach((part) => setWidth(part, width));
  else if (view.hconcat) view.hconcat.forEach((p) => setWidth(p, width / view.hconcat.length));
  else {
    (view.spec ?? view).width = width;
    view.layer?.forEach((layer) => delete layer.width);
  }
}
async function draw(width) {
  setWidth(spec, width);
  const options = { actions: false, renderer: "svg", bind: "#controls" };
  const state = view?.getState({ data: () => false, signals: (name) => $settings.includes(name) });
  view?.finalize();
  view = (await vegaEmbed(chart, structuredClone(spec), options)).view;
  for (const [name, value] of Object.entries(state?.signals ?? {})) view.signal(name, value);
  await view.runAsync();
  follow("readout", (text) => (document.getElementById("readout").textContent = text));
  for (const { element, enabled } of buttons) {
    if (enabled) follow(enabled, (isOn) => element.setAttribute("aria-disabled", !isOn));
  }
}
let drawnFor = 0, drawing = Promise.resolve();
async function fit(room) {
  // The first drawing only measures how much room the axes take.
  await draw(room);
  const axes = chart.querySelector("svg").getAttribute("width") - room;
  await draw(Math.max(120, room - axes));
}
new ResizeObserver(() => {
  const room = document.body.clientWidth - 16;
  if (room > 0 && Math.abs(room - drawnFor) > 20) {
    drawnFor = room;
    drawing = drawing.then(() => fit(room)).finally(() => (chart.dataset.ready = ""));
  }
  if (window.frameElement) frameElement.style.height = document.body.offsetHeight + 2 + "px";
}).observe(document.body);
</script></body></html>
""")


@dataclass(frozen=True)
class Button:
    """A button that changes a chart's parameters.

    `sets` gives each parameter's new value, and `enabled` says when the button works. Both are Vega
    expressions of the parameters: `Button("Draw again", {"draws": "draws + 1"}, "draws < 200")`.
    """

    label: str
    sets: Mapping[str, str] = field(default_factory=dict)
    enabled: str = "true"


def show_interactive(
    name: str,
    chart: alt.TopLevelMixin,
    *,
    caption: str,
    alt: str,
    buttons: Sequence[Button] = (),
    readout: str = "''",
) -> None:
    """Show an Altair chart as wide as the page, with its sliders and buttons above it.

    `readout` is a Vega expression for a sentence under the buttons, which a screen reader announces
    when it changes. `name`, `caption` and `alt` are as in `cpshap.report.style.show`.
    """
    spec = _spec(chart)
    # What the reader has set, which must outlast a redrawing for another width.
    settings = [param["name"] for param in spec.get("params", []) if "value" in param]
    expressions = {"readout": readout}
    page_buttons = []
    for number, button in enumerate(buttons):
        # Vega evaluates the expressions, as parameters of their own, and a click copies them.
        sets = {param: f"button{number}_{param}" for param in button.sets}
        expressions |= {sets[param]: expression for param, expression in button.sets.items()}
        enabled = f"button{number}"
        expressions[enabled] = button.enabled
        page_buttons.append({"label": button.label, "sets": sets, "enabled": enabled})
    derived = [{"name": param, "expr": expression} for param, expression in expressions.items()]
    spec["params"] = [*spec.get("params", []), *derived]
    page = _PAGE.substitute(
        title=html.escape(alt),
        library=_library(),
        spec=_as_script(spec),
        buttons=_as_script(page_buttons),
        settings=_as_script(settings),
    )
    # A frame keeps Vega apart from the page's own scripts, which otherwise stop it from loading.
    frame = (
        f'<iframe class="interactive" title="{html.escape(alt)}" srcdoc="{html.escape(page)}" '
        'style="width:100%;height:480px;border:0"></iframe>'
    )
    if not place_in_book(name, ".html", frame.encode(), caption=caption, alt=alt):
        display({"text/html": frame, "text/plain": alt}, raw=True)
        say(f"**Figure.** {caption}")


def _library() -> str:
    version = "_".join(alt.SCHEMA_VERSION.split(".")[:2])
    # Its type stub requires an argument that is optional.
    return vl_convert.javascript_bundle(vl_version=version)  # type: ignore[call-arg]


def _spec(chart: alt.TopLevelMixin) -> dict[str, Any]:
    with alt.data_transformers.enable("default", max_rows=50_000):
        spec = chart.to_dict()
    own = spec.get("config", {})
    spec["config"] = _CONFIG | own
    for key, defaults in _CONFIG.items():
        if isinstance(defaults, dict):
            spec["config"][key] = defaults | own.get(key, {})
    return spec


def _as_script(data: object) -> str:
    # "</script>" in a label would end the page's script.
    return json.dumps(data).replace("<", "\\u003c")
