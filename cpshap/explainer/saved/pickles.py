"""A fit inside a pickle: its `with_rows` file, with the objects that a file leaves out."""

import io
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, TypedDict

from cpshap.calls.progress import counting_calls
from cpshap.engine import Limits
from cpshap.explainer.fitted import Fitted
from cpshap.explainer.saved import archive
from cpshap.explainer.saved.state import State, from_state
from cpshap.explainer.settings import Settings

NAME = "The pickle"


class PickledFit(TypedDict):
    """A plain dictionary, so that a pickle names no class that may later move."""

    file: bytes
    settings: dict[str, Any]  # With the model and the user's functions.
    cells: dict[str, object]  # Those of the user's own classes, by their names in the file.


def pack(fitted: Fitted, state: State) -> PickledFit:
    cells: dict[str, object] = {}

    def name_of(item: object) -> str:
        if callable(item):
            return fitted.settings.name_of(item)
        name = f"object {len(cells)}"
        cells[name] = item
        return name

    file = io.BytesIO()
    archive.write(file, state, name_of)
    settings = vars(fitted.settings) | {"players": state.settings["players"]}
    return PickledFit(file=file.getvalue(), settings=settings, cells=cells)


def unpack(pickled: PickledFit, progress: bool) -> tuple[Fitted, dict[Hashable, Limits]]:
    """Like `load`, this checks that the model still gives the outputs that it gave at `fit`."""
    settings = Settings(**pickled["settings"])
    state = archive.read(io.BytesIO(pickled["file"]), NAME, settings.functions | pickled["cells"])
    with counting_calls(progress):
        fitted, limits = from_state(state, NAME, settings.model, settings.functions, progress)
    return replace(fitted, settings=settings), limits


def upgraded(attributes: dict[str, object]) -> dict[str, object]:
    """Those of an older pickle that is not fitted lack some of today's, and have one too many."""
    attributes.pop("_paid", None)
    added = {"players": None, "trust_reference": False, "cache": None, "_pickled": None}
    return {"_limits": {}, **added, **attributes}
