"""What `padengine inspect` prints."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from padengine._runtime.backends import available_backends, backend_names
from padengine.graph import Graph
from padengine.graph._check import Verdict, check
from padengine.graph._graph import Model
from padengine.graph._load import read_model
from padengine.graph._summary import Summary, summaries
from padengine.graph._text import plain


@dataclass(frozen=True)
class _Entry:
    """One pad node of the report. `where` is None in the main graph."""

    where: str | None
    summary: Summary
    verdict: Verdict | None

    def record(self) -> dict[str, Any]:
        return {
            **({"where": self.where} if self.where else {}),
            **self.summary.record(),
            **({"check": asdict(self.verdict)} if self.verdict else {}),
        }


def report(path: Path, *, is_checked: bool, as_json: bool) -> int:
    """Print the report on one model, and return the exit status."""
    model = read_model(path, with_bodies=True)
    started = available_backends() if is_checked else None
    unavailable = [] if started is None else [n for n in backend_names() if n not in started]
    entries = list(_entries(model.main, None, started))
    for body in model.bodies:
        entries += _entries(body, body.name, started)
    verdicts = [entry.verdict for entry in entries if entry.verdict]
    if as_json:
        fields = {
            "model": model.main.name,
            "nodes": [entry.record() for entry in entries if not entry.where],
            "subgraph_nodes": [entry.record() for entry in entries if entry.where],
            "other_ops": model.main.other_ops,
            "unreached": model.main.unreached,
            **({"unavailable_backends": unavailable} if is_checked else {}),
        }
        print(json.dumps(fields, indent=2, allow_nan=False))
    else:
        print(*_lines(model, entries), sep="\n")
        if is_checked:
            print(*_totals(model, verdicts, unavailable), sep="\n")
    return int(any(verdict.failed for verdict in verdicts))


def _entries(graph: Graph, where: str | None, backends: Sequence[str] | None) -> Iterator[_Entry]:
    for summary in summaries(graph):
        yield _Entry(where, summary, None if backends is None else check(summary, backends))


def _lines(model: Model, entries: list[_Entry]) -> Iterator[str]:
    main, count = model.main, len(entries)
    nested = f", {count - len(main.nodes)} in subgraphs" if model.bodies else ""
    yield f"{plain(main.name)}: {count} pad node{'s' * (count != 1)}{nested}"
    for number, entry in enumerate(entries):
        yield from entry.summary.lines(number, entry.where)
        if entry.verdict:
            yield from _verdict_lines(entry.summary, entry.verdict)
    counts = ", ".join(f"{plain(kind)} x{n}" for kind, n in sorted(main.other_ops.items()))
    yield f"other ops, not run: {counts or 'none'}"
    for place in model.unread:
        yield f"not reached: {place}"


def _verdict_lines(summary: Summary, verdict: Verdict) -> Iterator[str]:
    if verdict.skipped:
        yield f"  not checked: {verdict.skipped}"
    elif verdict.shape != summary.input_shape:
        yield f"  some lengths are unknown, so the check uses shape {verdict.shape}"
    for backend, outcome in verdict.backends.items():
        yield f"  {backend}: {outcome}"


def _totals(model: Model, verdicts: list[Verdict], unavailable: list[str]) -> Iterator[str]:
    if unavailable:
        yield f"backends that do not start: {', '.join(unavailable)} (see `padengine devices`)"
    wrong = sum(verdict.failed for verdict in verdicts)
    skipped = sum(bool(verdict.skipped) for verdict in verdicts)
    right = len(verdicts) - wrong - skipped
    yield f"check: {right} ok, {wrong} wrong, {skipped + len(model.unread)} not checked"
