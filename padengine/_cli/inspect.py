"""`padengine inspect`."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from padengine._runtime.backends import available_backends, backend_names
from padengine.graph import Graph, load
from padengine.graph._check import Verdict, check
from padengine.graph._printer import Printer, Summary
from padengine.graph._text import plain


def add_parser(commands: Any) -> None:
    """Add the subcommand."""
    summary = "show the pad nodes of a TFLite or ONNX model, and check them on each backend"
    parser = commands.add_parser("inspect", help=summary, description=summary)
    parser.add_argument("model", metavar="MODEL", help="a .tflite or .onnx file")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--check",
        action="store_true",
        help="run each node on seeded data on every backend that starts, and compare the bytes "
        "with those of 'reference'; the exit status is 1 if any differ or fail",
    )
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    graph = load(args.model)
    printer = Printer(graph.operands)
    summaries = [node.accept(printer) for node in graph.nodes]
    verdicts: list[Verdict] = []
    unavailable: list[str] = []
    if args.check:
        started = available_backends()
        unavailable = [name for name in backend_names() if name not in started]
        verdicts = [check(graph, summary, started) for summary in summaries]
    if args.json:
        records = [printer.record(summary) for summary in summaries]
        for record, verdict in zip(records, verdicts, strict=False):
            record["check"] = asdict(verdict)
        report = {
            "model": graph.name,
            "nodes": records,
            "other_ops": graph.other_ops,
            "unreached": graph.unreached,
            **({"unavailable_backends": unavailable} if args.check else {}),
        }
        print(json.dumps(report, indent=2, allow_nan=False))
    else:
        print(*_lines(graph, printer, summaries, verdicts), sep="\n")
        if args.check:
            print(*_totals(graph, verdicts, unavailable), sep="\n")
    return int(any(verdict.failed for verdict in verdicts))


def _lines(
    graph: Graph, printer: Printer, summaries: list[Summary], verdicts: list[Verdict]
) -> Iterator[str]:
    yield f"{plain(graph.name)}: {len(summaries)} pad node{'s' * (len(summaries) != 1)}"
    for number, summary in enumerate(summaries):
        yield from printer.lines(number, summary)
        if verdicts:
            yield from _verdict_lines(summary, verdicts[number])
    counts = ", ".join(f"{plain(kind)} x{n}" for kind, n in sorted(graph.other_ops.items()))
    yield f"other ops, not run: {counts or 'none'}"
    for place in graph.unreached:
        yield f"not reached: {place}"


def _verdict_lines(summary: Summary, verdict: Verdict) -> Iterator[str]:
    if verdict.skipped:
        yield f"  not checked: {verdict.skipped}"
    elif verdict.shape != summary.input_shape:
        yield f"  some lengths are unknown, so the check uses shape {verdict.shape}"
    for backend, outcome in verdict.backends.items():
        yield f"  {backend}: {outcome}"


def _totals(graph: Graph, verdicts: list[Verdict], unavailable: list[str]) -> Iterator[str]:
    if unavailable:
        yield f"backends that do not start: {', '.join(unavailable)} (see `padengine devices`)"
    wrong = sum(verdict.failed for verdict in verdicts)
    skipped = sum(bool(verdict.skipped) for verdict in verdicts)
    right = len(verdicts) - wrong - skipped
    yield f"check: {right} ok, {wrong} wrong, {skipped + len(graph.unreached)} not checked"
