"""The one loop over steps, and its calibration. It knows games, and nothing about tables.

- `walk`: the steps that an item takes, and the loop over them.
- `evidence`: comparing the calibration items' steps with their reference.
- `limits`: what calibration finds, and how that decides where an item stops.
- `source`: the reference, for calibration and for the items that stop nowhere.
- `explanations`: what comes out.
- `core`: the `Engine`, which runs the loop to calibrate and to explain.
"""

from cpshap.engine.core import Engine
from cpshap.engine.explanations import Explanations
from cpshap.engine.limits import Limits, Trace

__all__ = ["Engine", "Explanations", "Limits", "Trace"]
