"""Writes docs/rules.md from the rules: `python tools/rules_page.py`."""

from pathlib import Path

from trtfit.core.facts.jetson import dotted
from trtfit.core.facts.parser_messages import BY_KEY
from trtfit.rules.catalogue import MODULES
from trtfit.rules.rule import ANY, PORT
from trtfit.targets.tensorrt import LINES, RTX

PAGE = Path(__file__).resolve().parents[1] / "docs" / "rules.md"
HEAD = """# Rules

What [`trtfit check`](check.md) looks for. `python tools/rules_page.py` writes this page from
`src/trtfit/rules/catalogue/`, which has a file for each rule.

`convert` first fixes the input shapes, computes what is then constant, inlines each If on a constant and unrolls each
Loop of a fixed length. That ends many findings of rules that name no repair.
"""


def versions(fault):
    lines = [line for line in LINES if fault.affects(line)]
    if len(lines) == len(LINES):
        return "all" if fault.affects(RTX) else "all but RTX"
    parts = []
    if lines:
        first, last = dotted(lines[0].version), dotted(lines[-1].version)
        parts.append(f"from {first}" if lines[-1] is LINES[-1] else first if first == last else f"{first} to {last}")
    return ", ".join(parts + ["RTX"] * fault.affects(RTX))


def rows(rule):
    """Faults that differ only in their operator share a row."""
    ops = {}
    for fault in rule.faults:
        message = BY_KEY[fault.message].quote(fault.since) if fault.message else ""
        names = ["an operator"] if fault.ops in (ANY, PORT, "") else fault.ops.split()
        if versions(fault):
            ops.setdefault((fault.problem, fault.kind.value, versions(fault), message), []).extend(names)
    for (problem, kind, where, message), names in ops.items():
        named = "any" if len(names) > 30 else ", ".join(names[:-1]) + " or " * (len(names) > 1) + names[-1]
        yield f"| {problem.replace('{op}', named)} | {kind} | {where} | {f'`{message}`' if message else ''} |"


def page():
    parts = [HEAD]
    for module in sorted(MODULES, key=lambda module: module.RULE.name):
        rule = module.RULE
        table = ["| problem | kind | TensorRT | its message |", "| --- | --- | --- | --- |", *rows(rule)]
        repair = f"\nRepair: {rule.action}.\n" if rule.action else ""
        parts.append(f"## {rule.name}\n\n{module.__doc__}\n\n" + "\n".join(table) + "\n" + repair)
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
