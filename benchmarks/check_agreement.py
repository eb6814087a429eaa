"""Scores `trtfit check`, and trtcheck, against a real TensorRT.

    python benchmarks/check_agreement.py pack JOBS --target T [--target T ...] [MODEL ...]
    PYTHONPATH=tests python -m support.referee JOBS RECORDS --workers 2      # where that TensorRT is
    python benchmarks/check_agreement.py score JOBS RECORDS [RECORDS ...] [--list] [--keep FOLDER]

The models are ONNX's node tests, seeded random graphs and the named files, each before and after repair, and the graphs
that trtfit emits for the sample and for the named files. Files over 100 kB are only parsed, with zeros for weights.
`score` uses the verdicts of the time of packing. Records go by a model's hash, so after a change to the rules, pack
again with `--skip RECORDS`: only new graphs need judging. False blocks are given twice: of all blocks, and without
those for a negative Gather index, which an old parser before TensorRT 8.5's library cannot judge.
"""

import argparse
import collections
import functools
import json
import multiprocessing
import re
import shutil
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support import corpus, jobs, node_tests, random_graphs  # noqa: E402
from support.agreement import STEPS, works  # noqa: E402

from trtfit import targets  # noqa: E402

INDEX = "index.json"
GROUPS = ("families", "whole", "sample", "node tests", "long node tests", "random", "files")
# An operator that each old parser knows, and one that came with the next: together they prove which is in use.
OLD_PARSERS = {"7.1": ("Conv", "CumSum"), "8.0": ("CumSum", "Round"), "8.2": ("Round", "Mod")}
# 8.5's Gather layer, which stands behind the old parsers, counts a negative index from the end. Before 8.2 none does.
BEYOND_THE_RIG = ["negative-index"]
NEEDS_CUDNN = "InstanceNormalization"  # its plugin starts cuDNN while it is parsed; repair writes it out


def parts(args):
    large = [path for path in args.models if path.suffix != ".onnx" or path.stat().st_size > node_tests.SMALL]
    sources = {
        "families": [(path,) for path in large],
        "whole": [tuple(pair) for pair in args.whole],
        "sample": [(name,) for name in args.target],
        "node tests": [(share, 4) for share in range(4)],
        "long node tests": [(share, 4) for share in range(4)],
        "random": [(seed, args.count) for seed in args.seed or [1]],
        "files": [(path,) for path in args.models if path.suffix == ".onnx"],
    }
    groups = [group for group in args.only or GROUPS if group not in args.without]
    return [corpus.Part(group, source) for group in groups for source in sources[group]]


def outcomes_of(folders, target):
    outcomes = collections.defaultdict(dict)
    for path in (folder / f"{target}.json" for folder in folders):
        for key, facts in json.loads(path.read_text())["outcomes"].items() if path.exists() else ():
            outcomes[key].update(facts)
    return outcomes


def ranked(entries):
    """Each entry's job, ranked, as time may run out.

    Emitted graphs go first. Then the operators take turns, one graph of each signature before any repeat, and three
    that `check` passes to each that it blocks. Among them a repair's output goes before a graph that needed none.
    """
    changed = {entry.name for entry in entries if entry.said == "blocked"}
    order = sorted(entries, key=lambda e: (e.group == "node tests", e.name not in changed, e.key))
    seen, turns, result = collections.Counter(), collections.Counter(), {}
    for entry in (entry for entry in order if entry.key not in result):
        result[entry.key] = job = dict(entry.job)
        if "build" not in job:
            continue
        blocked = entry.said == "blocked"
        repeat = seen[entry.signature, blocked]
        seen[entry.signature, blocked] += 1
        line = (entry.name.split("/")[2] if entry.group == "random" else entry.operators, blocked, repeat > 0)
        turns[line] += 1
        if entry.stage == "emitted":
            whole = entry.group == "whole"  # a timing cache may know its layers
            job.update(build=[0 if whole or "batch-1/" in entry.name else 1, 4], seconds=120, timed=whole)
        else:
            late = entry.operators == "many" or entry.group == "long node tests"
            wait = (3 if blocked else 1) * (8 if entry.group == "node tests" else 1)
            job["build"] = [3 if late else 2 if repeat else 1, turns[line] * wait]
    return result


def pack(args):
    began = time.time()
    names = tuple(targets.find(name).name for name in args.target)
    args.target = names
    settings = corpus.Settings(names, args.cache, args.trtcheck)
    with multiprocessing.get_context("spawn").Pool(args.processes) as pool:
        made = pool.map(functools.partial(corpus.entries, settings=settings), parts(args), chunksize=1)
    args.jobs.mkdir(parents=True, exist_ok=True)
    known_good = [test.job(0) for test in random_graphs.plain_graphs()]
    courts, index = {}, {}
    for name in names:
        entries = [entry for part in made for entry in part[name]]
        if args.parsers:
            entries = [entry for entry in entries if NEEDS_CUDNN not in entry.operators]
        index[name] = [{field: value for field, value in e._asdict().items() if field != "job"} for e in entries]
        known = outcomes_of(args.skip, name)
        open_jobs = {key: job for key, job in ranked(entries).items() if is_open(job, known.get(key))}
        courts[name] = {"jobs": open_jobs, "known_good": known_good, "parser": old_parser(name, args)}
        print(f"{name}: {len(open_jobs)} jobs, of which {sum('build' in job for job in open_jobs.values())} to build")
    jobs.write(args.jobs, courts)
    (args.jobs / INDEX).write_text(json.dumps(index))
    print(f"{(args.jobs / jobs.FILE).stat().st_size / 1e6:.1f} MB in {time.time() - began:.0f} s")


def is_open(job, facts):
    return not facts or "parses" not in facts or ("build" in job and "builds" not in facts and works(facts))


def old_parser(name, args):
    version = targets.find(name).version
    if not args.parsers:
        return None
    library = args.parsers / f"parser-{version}.so"
    shutil.copyfile(library, args.jobs / library.name)
    return dict(zip(("library", "knows", "lacks"), (library.name, *OLD_PARSERS[version]), strict=True))


def score(args):
    for target, entries in json.loads((args.jobs / INDEX).read_text()).items():
        outcomes = outcomes_of(args.records, target)
        judged = [(entry, outcomes[entry["key"]]) for entry in entries if "parses" in outcomes.get(entry["key"], ())]
        print(f"\n## {target}\n\n{len(entries) - len(judged)} of {len(entries)} models are not in the record.\n")
        print_table(judged)
        print_errors(judged)
        if args.list:
            print_disagreements(judged)
        if args.keep and judged:
            keep(args.keep / f"{target}.json", judged)


def label(entry):
    return "emitted" if entry["stage"] == "emitted" else f"{entry['group']}, {entry['stage']} repair"


def print_table(judged):
    rows = collections.defaultdict(list)
    for entry, facts in judged:
        rows[label(entry), entry["said"]].append(facts)
        if entry["trtcheck"]:
            rows[f"trtcheck on {entry['group']}", entry["trtcheck"]].append(facts)
    print(
        "| models | verdict | count | do not parse | wrong shapes | do not build | compute wrongly | not seen to fail |"
    )
    print("| --- | --- |" + " --: |" * 6)
    for (name, said), results in sorted(rows.items(), reverse=True):
        parsed, shaped, built, run = ([facts[step] for facts in results if step in facts] for step in STEPS)
        later = [f"{tried.count(False)} of {len(tried)}" if tried else "" for tried in (built, run)]
        working = sum(map(works, results))
        cells = [name, said, len(results), parsed.count(False), shaped.count(False), *later, working]
        print("|", " | ".join(map(str, cells)), "|")


def beyond_the_rig(entry, facts):
    """Whether the model is blocked only for a fault of the old library, which the newer one in its place hides."""
    return entry["said"] == "blocked" and entry["rules"] == BEYOND_THE_RIG and works(facts)


def false_blocks(blocked):
    """A block is shown false by right numbers. One that parses and was not run may be either."""
    false, open_ = sum(facts.get("computes", False) for facts in blocked), sum(map(works, blocked))
    text = f"{false} false blocks of {len(blocked)} ({false / len(blocked):.1%})"
    return f"{text}, or {open_} ({open_ / len(blocked):.1%}) if all that were not run are right"


def print_errors(judged):
    print()
    for name in sorted({label(entry) for entry, _ in judged}):
        passed, blocked = (
            [(entry, facts) for entry, facts in judged if label(entry) == name and entry["said"] == said]
            for said in ("passes", "blocked")
        )
        text = f"- {name}: {sum(not works(facts) for _, facts in passed)} false passes of {len(passed)}"
        print(f"{text}; {false_blocks([facts for _, facts in blocked])}" if blocked else text)
        rest = [facts for entry, facts in blocked if not beyond_the_rig(entry, facts)]
        if 0 < len(rest) < len(blocked):
            print(f"  - without the {len(blocked) - len(rest)} that this rig cannot judge: {false_blocks(rest)}")


def print_disagreements(judged):
    groups = collections.defaultdict(list)
    for entry, facts in judged:
        if entry["said"] == "blocked" and works(facts) and entry["stage"] != "emitted":
            kind = "false block" if facts.get("computes") else "blocked, parses, not run"
            kind = "blocked, beyond this rig" if beyond_the_rig(entry, facts) else kind
            groups[kind, ", ".join(entry["rules"]), ""].append(entry)
        elif not works(facts) and (entry["said"] != "blocked" or entry["stage"] == "emitted"):
            step = next(step for step in STEPS if not facts.get(step, True))
            message = re.sub(r"-?\b\d[\d.e+-]*|\b(t|[A-Za-z]+_)\d+\b", "#", " ".join(facts.get("error", "").split()))
            message = re.sub(r"\[[#, ]*\]|\([#, ]*\)", "[#]", message)
            kind = "emitted" if entry["stage"] == "emitted" else f"{entry['said']} {entry['stage']} repair"
            subject = entry["name"].split("/")[2] if entry["group"] == "random" else entry["operators"]
            groups[f"FAILS, {kind}", subject, f"{step}: {message[-220:]}"].append(entry)
    for (kind, subject, message), members in sorted(groups.items()):
        names = [*dict.fromkeys(entry["name"] for entry in members)]
        print(f"\n{kind}: {subject} ({len(names)})", *([f"\n    {message}"] if message else []))
        print("   ", *names[:4])


def keep(path, judged):
    """A record of the random graphs, without messages: small enough to commit, and made again in a second."""
    ours = [(entry, facts) for entry, facts in judged if entry["group"] == "random"]
    counts = collections.Counter()
    for entry, _ in ours:
        seed, number, *_ = entry["name"].removeprefix("seed-").split("/")
        counts[seed] = max(counts[seed], int(number) + 1)
    outcomes = {entry["key"]: {step: facts[step] for step in STEPS if step in facts} for entry, facts in ours}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"seeds": counts, "outcomes": outcomes}, separators=(",", ":"), sort_keys=True) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    steps = parser.add_subparsers(required=True)
    packing, scoring = steps.add_parser("pack"), steps.add_parser("score")
    packing.set_defaults(step=pack)
    packing.add_argument("jobs", type=Path)
    packing.add_argument("models", type=Path, nargs="*")
    packing.add_argument("--target", required=True, action="append")
    packing.add_argument("--parsers", type=Path, metavar="FOLDER", help="judge through tools/old_parsers' libraries")
    packing.add_argument("--seed", type=int, action="append", help="of the random graphs; 1 unless given")
    packing.add_argument("--count", type=int, default=1500, help="random graphs for each seed")
    packing.add_argument(
        "--whole",
        type=Path,
        nargs=2,
        action="append",
        default=[],
        metavar=("MODEL", "PICTURE"),
        help="also build this detector, with its weights, and run it on the picture",
    )
    packing.add_argument("--without", choices=GROUPS, action="append", default=[], help="leave this group out")
    packing.add_argument("--only", choices=GROUPS, action="append", help="pack this group, not all")
    packing.add_argument(
        "--skip",
        type=Path,
        action="append",
        default=[],
        metavar="RECORDS",
        help="pack only what these records leave open",
    )
    packing.add_argument("--trtcheck", metavar="VERSION", help="also score trtcheck, for this one of its targets")
    packing.add_argument("--cache", type=Path, default=Path("build/agreement"), metavar="FOLDER")
    packing.add_argument("--processes", type=int, default=2)
    scoring.set_defaults(step=score)
    scoring.add_argument("jobs", type=Path)
    scoring.add_argument("records", type=Path, nargs="+")
    scoring.add_argument("--list", action="store_true", help="group the disagreements by operator and message")
    scoring.add_argument("--keep", type=Path, metavar="FOLDER", help="write the records that the tests use")
    args = parser.parse_args()
    if args.step is pack and args.parsers:
        for version in (targets.find(name).version for name in args.target):
            if version not in OLD_PARSERS or not (args.parsers / f"parser-{version}.so").is_file():
                parser.error(f"{args.parsers} has no parser for {version}; see tools/old_parsers/README.md")
    args.step(args)


if __name__ == "__main__":
    main()
