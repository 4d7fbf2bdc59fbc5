"""The command line: `python -m cpshap download | reproduce | record`."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from cpshap.support.files import atomic_write


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        return options.run(options)
    except (ValueError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


def _download(options: argparse.Namespace) -> int:
    from cpshap.datasets.download import download

    failures = download(options.datasets)
    for name, reason in failures.items():
        print(f"{name}: {reason}", file=sys.stderr)
    return int(bool(failures))


def _reproduce(options: argparse.Namespace) -> int:
    from cpshap.difficulty import PAPER_METHODS
    from cpshap.experiment import reproduce
    from cpshap.experiment.jobs import writable_folder

    if options.out.is_dir():
        raise ValueError(f"--out must name a file, and {options.out} is a folder.")
    writable_folder(options.out.parent)
    methods = options.methods or PAPER_METHODS
    results = reproduce(
        names=options.datasets,
        seeds=options.seeds,
        methods=methods,
        jobs=options.jobs,
        scheduler=options.scheduler,
    )
    with atomic_write(options.out) as file:
        results.to_csv(file, index=False, lineterminator="\n")
    widths = results.pivot_table(values="mean_width", index="dataset", columns="method", sort=False)
    print(f"Mean interval width\n{widths.round(3).to_string()}\nWrote {options.out}")
    return 0


def _record(options: argparse.Namespace) -> int:
    from cpshap.experiment import record

    folder = options.out or record.FOLDER
    record.write(
        seeds=options.seeds,
        jobs=options.jobs,
        scheduler=options.scheduler,
        folder=folder,
        only=options.only,
    )
    print(f"Wrote {folder}")
    return 0


def _whole_number(lowest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and lowest <= int(text) < 2**32):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {lowest}")
        return int(text)

    return parse


def _add_run_options(command: argparse.ArgumentParser, seeds: list[int]) -> None:
    command.add_argument(
        "--seeds", nargs="+", type=_whole_number(0), default=seeds, help=f"default: {seeds}"
    )
    command.add_argument("--jobs", type=_whole_number(1), help="default: one for each core")
    command.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m cpshap", epilog="CPSHAP_DATA and CPSHAP_CACHE name the data and cache folders."
    )
    commands = parser.add_subparsers(required=True, dest="command")

    def command(
        name: str, run: Callable[[argparse.Namespace], int], summary: str
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(run=run)
        return added

    download = command("download", _download, "fetch the datasets into the data folder")
    download.add_argument("--datasets", nargs="+", metavar="NAME", help="default: all")

    reproduce = command("reproduce", _reproduce, "run the experiment and write its results")
    reproduce.add_argument("--datasets", nargs="+", metavar="NAME", help="default: all at hand")
    _add_run_options(reproduce, seeds=[0])
    reproduce.add_argument("--methods", nargs="+", metavar="NAME", help="default: the paper's five")
    reproduce.add_argument("--out", type=Path, default=Path("results.csv"), metavar="F.csv")

    record = command("record", _record, "rerun everything that the book records")
    _add_run_options(record, seeds=list(range(10)))
    record.add_argument("--out", type=Path, metavar="FOLDER", help="default: inside the package")
    sections = "results, seeds, retrained, studies, black_boxes or shift; default: all"
    record.add_argument("--only", nargs="+", metavar="SECTION", help=sections)
    return parser
