"""Telling the user what a job will cost, and warning once if `max_calls` cannot pay for it."""

import inspect
import warnings
from dataclasses import dataclass

from tqdm import tqdm

from cpshap.calls.ledger import Ledger


@dataclass
class Bill:
    ledger: Ledger
    bar: tqdm
    threshold: float
    max_calls: float  # The ledger's own ceiling is lower during a stage.
    has_warned: bool = False
    stage: str = ""
    outlook: str = ""

    def begin(self, stage: str) -> None:
        self.stage = stage
        self.bar.set_description(stage + self.outlook)

    def expect(self, copies: float, how: str = "about") -> float:
        """So many more masked copies are expected. Show the total calls, and return them."""
        total = self.ledger.calls + copies * self.ledger.share_new  # Repeats cost no call.
        self.outlook = f", expecting {how} {_rounded(min(total, self.max_calls))} calls in all"
        self.begin(self.stage)
        return total

    def warn(self, expected: float | None) -> None:
        need = "" if expected is None else f", which may take {_rounded(expected)} or more"
        self._warn_once(
            f"is likely to be too few for a similarity of {self.threshold:g}{need}. You will get "
            "the best values that it pays for."
        )

    def close(self, n_cut_short: int) -> None:
        self.bar.set_description("Done")
        if n_cut_short:
            self._warn_once(
                f"was too few to bring {n_cut_short:,} rows to a similarity of {self.threshold:g}."
            )

    def _warn_once(self, text: str) -> None:
        if not self.has_warned:
            self.has_warned = True
            warnings.warn(
                f"`max_calls={self.max_calls:.0f}` {text} Rows that fall short are marked "
                "`unsettled`, and their `lower` says what can still be claimed.",
                stacklevel=_users_level(),
            )


def _users_level() -> int:
    """How far up the stack the user's own line is, from the function that calls this."""
    modules = [frame.frame.f_globals.get("__name__", "") for frame in inspect.stack(context=0)]
    return next((level for level, name in enumerate(modules) if not name.startswith("cpshap.")), 1)


def _rounded(calls: float) -> str:
    return f"{float(f'{calls:.2g}'):,.0f}"
