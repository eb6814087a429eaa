"""`trtfit check`."""

import argparse
import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..board.commands import arguments
from ..core.bundle.convert_command import as_flags, as_word, command_line
from ..core.console import say
from ..core.errors import BadInput, Refused
from ..core.facts.jetson import dotted, oldest_jetpack, where_to_get
from ..targets import TARGETS
from ..targets.default import choose
from .startup import hurried
from .table import print_table

if TYPE_CHECKING:
    from ..checking import Report
    from ..rules import Finding

_REPAIRS = {
    "exact": "repairs it exactly",
    "approximate": "repairs it approximately",
    "no": "does not repair it",
    "unknown": "unknown",
}
_NEWEST_SOURCE = (10, 10)  # the rules for later versions rest on NVIDIA's operator tables alone


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="an ONNX file, or a TensorFlow model to check as tf2onnx converts it")
    parser.add_argument("--target", metavar="T", help="such as jetpack-4.6, or `all` (default: this machine's)")
    parser.add_argument("--board", help="such as nano or xavier-nx")
    parser.add_argument("--size", type=arguments.size, metavar="WxH", help="as for convert (default: 640x640, if open)")
    parser.add_argument("--head", help="as for convert: one of `trtfit heads`, or a head file")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")


def main(args: argparse.Namespace) -> int:
    every = args.target is not None and args.target.strip().lower() == "all"
    targets = TARGETS if every else [choose(args.target, args.board)]
    if every and args.board:
        raise BadInput("--target all covers every board. Leave --board out, or name one target.")
    with hurried():
        from ..checking import examine
        from ..sources.hints import Hints

        reports = examine(args.model, targets, Hints(args.size, head=args.head))
    if args.json:
        documents = [_document(report, args) for report in reports]
        say(json.dumps({"model": str(args.model), **({"targets": documents} if every else documents[0])}, indent=1))
    elif every:
        _print_targets(reports, args)
    else:
        _print_report(reports[0], args)
    return Refused.exit_code if all(report.verdict == "blocked" for report in reports) else 0


def _print_report(report: "Report", args: argparse.Namespace) -> None:
    say(f"{args.model.name} on {report.target}")
    for finding in report.findings:
        say(f"\n{finding.kind.value}: {finding.problem} [{finding.rule}]")
        more = f" and {finding.nodes - 1} more" if finding.nodes > 1 else ""
        say(f"    where:    {finding.examples[0]}{more}")
        if finding.message:
            say(f"    TensorRT: {finding.message}")
        say(f"    gone in:  {where_to_get(finding.fixed_in.version) if finding.fixed_in else 'no version known'}")
        say(f"    convert:  {_REPAIRS[report.forecast.repair(finding)]}")
    say(f"\n{_verdict(report)}")
    forecast, command = report.forecast, _next_command(report, args)
    if not forecast.converts:
        lead = "`convert` refuses:" if forecast.converts is False else "What `convert` can do is unknown:"
        say("\n  ".join([lead, *forecast.text.splitlines()]) if "\n" in forecast.text else f"{lead} {forecast.text}")
    elif report.verdict == "blocked":
        say(f"`convert` cures every blocker{': ' + forecast.text if forecast.text else '.'}")
    if forecast.converts and forecast.size and not args.size:
        say("The model leaves its size open. Change --size to the one that it was trained for.")
    say(f"Next: {command}")


def _verdict(report: "Report") -> str:
    blockers = [finding for finding in report.findings if finding.blocks]
    if blockers:
        return f"Verdict: blocked, by {len(blockers)} cause{'s' * (len(blockers) != 1)}."
    tensorrt = report.target.tensorrt
    tables = " The rules for this version rest on NVIDIA's operator tables." * (
        tensorrt.version > _NEWEST_SOURCE and not tensorrt.rtx
    )
    if report.verdict == "unknown":
        return f"Verdict: unknown. Nothing is known to block it, but the facts end where marked.{tables}"
    return f"Verdict: passes. No known blocker; only a build can prove it.{tables}"


def _next_command(report: "Report", args: argparse.Namespace) -> str:
    target, forecast = report.target, report.forecast
    if forecast.converts:
        board = target.board and target.board.name
        flags = as_flags({"target": target.name, "board": board, "size": forecast.size, "head": args.head})
        return command_line(str(args.model), f"{args.model.absolute().stem}-bundle", flags)
    if report.verdict == "blocked":
        return _check_command(args, "all")
    return shlex.join(["trtfit", "build", as_word(str(args.model))])


def _check_command(args: argparse.Namespace, target: str) -> str:
    flags = as_flags({"target": target, "size": args.size, "head": args.head})
    return shlex.join(["trtfit", "check", as_word(str(args.model)), *flags])


def _print_targets(reports: "list[Report]", args: argparse.Namespace) -> None:
    rows = [("target", "TensorRT", "verdict", "convert", "blocked by")]
    for report in reports:
        causes = dict.fromkeys(finding.rule for finding in report.findings if finding.blocks)
        converts = {True: "works", False: "refuses", None: "unknown"}[report.forecast.converts]
        rows.append((report.target.name, report.target.version, report.verdict, converts, ", ".join(causes)))
    print_table(rows)
    say(f"\nNext: {_check_command(args, 'TARGET')}")


def _document(report: "Report", args: argparse.Namespace) -> dict[str, Any]:
    return {
        "target": report.target.name,
        "tensorrt": report.target.version,
        "verdict": report.verdict,
        "findings": [_finding(finding, report) for finding in report.findings],
        "converts": report.forecast.converts,
        "convert_note": report.forecast.text or None,
        "next": _next_command(report, args),
    }


def _finding(finding: "Finding", report: "Report") -> dict[str, Any]:
    return {
        "rule": finding.rule,
        "kind": finding.kind.value,
        "blocks": finding.blocks,
        "problem": finding.problem,
        "nodes": finding.nodes,
        "examples": finding.examples,
        "message": finding.message,
        "fixed_in": finding.fixed_in and dotted(finding.fixed_in.version),
        "fixed_in_jetpack": finding.fixed_in and oldest_jetpack(finding.fixed_in.version),
        "repair": report.forecast.repair(finding),
    }
