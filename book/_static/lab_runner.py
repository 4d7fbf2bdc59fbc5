"""Run one cell of the lab in the browser, and return what it printed. See lab-worker.js."""

import io
import linecache
import traceback
from contextlib import redirect_stderr, redirect_stdout

import numpy  # noqa: F401 (Loading it now keeps it out of the first cell's time.)

MOST_LETTERS = 20_000


class Output(io.StringIO):
    """A loop that prints for ever must not fill the memory."""

    def write(self, text: str) -> int:
        super().write(text[: max(MOST_LETTERS - self.tell(), 0)])
        return len(text)


def run(source: str, name: str, names: dict[str, object]) -> str:
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    with redirect_stdout(Output()) as output, redirect_stderr(output):
        try:
            exec(compile(source, name, "exec"), names)
        except (Exception, SystemExit) as error:
            # The first frame is this function's own.
            traceback.print_exception(type(error), error, error.__traceback__.tb_next)
    return output.getvalue()
