"""Scores `trtfit check`, and trtcheck, against a real TensorRT.

    python benchmarks/check_agreement.py pack --target T jobs.json.xz [MODEL.onnx ...]
    python tests/support/referee.py jobs.json.xz record.json --workers 2      # where that TensorRT is
    python benchmarks/check_agreement.py score --target T record.json [MODEL.onnx ...] [--trtcheck 8.6] [--list]

The models are ONNX's node tests and the named files, each before and after repair. Named files over 100 kB are only
parsed, with zeros for weights. The record goes by a model's hash, so it stays good while the rules change.
"""

import argparse
import json
import lzma
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support import node_tests  # noqa: E402

import trtfit  # noqa: E402
from trtfit import rules, targets  # noqa: E402
from trtfit.graph.evaluate import CannotRun, Session  # noqa: E402


def without_weights(proto):
    for tensor in proto.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and np.prod(tensor.dims) > 16:
            tensor.CopyFrom(onnx.numpy_helper.from_array(np.zeros(tensor.dims, np.float32), tensor.name))
    return proto


def from_file(path):
    proto = onnx.load(path)
    if path.stat().st_size > node_tests.SMALL:
        return node_tests.NodeTest(f"{path.parent.name}/{path.name}", without_weights(proto), {}, [])
    random = np.random.default_rng(0)
    inputs = {v.name: random.uniform(0, 3, v.shape.numpy()).astype(v.dtype.numpy()) for v in ir.load(path).graph.inputs}
    return node_tests.NodeTest(path.name, proto, inputs, Session(onnx.load(path))(inputs))


def converted(path, target):
    with tempfile.TemporaryDirectory() as folder:
        bundle = trtfit.convert(path, Path(folder) / "bundle", target=target.name)
        return without_weights(onnx.load(bundle / "model.onnx"))


def corpus(target, paths):
    """Stage, test and the verdict of `check`."""
    for test, path in [*((test, None) for test in node_tests.node_tests()), *((from_file(p), p) for p in paths)]:
        yield "before", test, verdict(test, target)
        if "_expanded" in test.name:
            continue  # another test's operator, written out in others
        try:
            proto = ir.to_proto(test.repaired(target)) if test.outputs else converted(path, target)
        except (trtfit.TrtfitError, CannotRun):
            continue
        repaired = test._replace(proto=proto)
        yield "after", repaired, verdict(repaired, target)


def verdict(test, target):
    kinds = {finding.kind for finding in rules.check(test.model, target)}
    return "blocked" if any(kind.blocks for kind in kinds) else "unknown" if rules.Kind.UNKNOWN in kinds else "passes"


def pack(args, target):
    """Builds are ranked, as time may run out: blocked models, then their repairs, then the rest in a fixed shuffle."""
    known = json.loads(args.skip.read_text())["outcomes"] if args.skip else {}
    jobs, last = {}, None
    for stage, test, said in corpus(target, args.models):
        rank = 0 if said == "blocked" else 1 if stage == "after" and last == "blocked" else 2
        last, facts = said, known.get(test.key, {})
        if "builds" not in facts and facts.get("parses", True):
            jobs[test.key] = test.job(rank + 2 * (rank > 0 and len(test.proto.graph.node) > 30))
    with lzma.open(args.file, "wt", preset=3) as file:
        json.dump(jobs, file)
    print(f"{len(jobs)} jobs, {args.file.stat().st_size / 1e6:.1f} MB")


def trtcheck_verdict(test, version):
    import trtcheck

    analyzer = trtcheck.Analyzer(trtcheck.AnalyzerConfig(target_trt=version, discover_entry_point_plugins=False))
    said = analyzer.analyze_model(test.proto).verdict
    return {trtcheck.Verdict.BLOCKED: "blocked", trtcheck.Verdict.UNVERIFIED: "unknown"}.get(said, "passes")


def works(facts):
    """As far as was found out: what parses, and was not seen to fail later, counts as working."""
    return facts["parses"] and facts.get("builds", True) and facts.get("computes", True)


def score(args, target):
    record = json.loads(args.file.read_text())
    rows, unjudged = {}, 0
    for stage, test, said in corpus(target, args.models):
        facts = record["outcomes"].get(test.key, {})
        if "parses" not in facts:
            unjudged += 1
            continue
        rows.setdefault((f"trtfit, {stage} repair", said), []).append(facts)
        if args.trtcheck and stage == "before":
            rows.setdefault((f"trtcheck for {args.trtcheck}", trtcheck_verdict(test, args.trtcheck)), []).append(facts)
        if args.list and (said == "blocked") == works(facts):
            print(stage, test.name, said, facts, file=sys.stderr)
    print(f"TensorRT {record['tensorrt']}; {unjudged} models are not in the record\n")
    print("| checker | verdict | models | do not parse | do not build | compute wrongly | not seen to fail |")
    print("| --- | --- |" + " --: |" * 5)
    for (name, said), results in sorted(rows.items(), reverse=True):
        built, run = ([facts[step] for facts in results if step in facts] for step in ("builds", "computes"))
        later = [f"{tried.count(False)} of {len(tried)}" if tried else "" for tried in (built, run)]
        working, unparsed = sum(map(works, results)), sum(not facts["parses"] for facts in results)
        cells = [name, said, len(results), unparsed, *later, f"{working} ({working / len(results):.1%})"]
        print("|", " | ".join(map(str, cells)), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=("pack", "score"))
    parser.add_argument("file", type=Path)
    parser.add_argument("models", type=Path, nargs="*")
    parser.add_argument("--target", required=True)
    parser.add_argument("--skip", type=Path, metavar="RECORD", help="pack only what this record leaves open")
    parser.add_argument("--trtcheck", metavar="VERSION", help="also score trtcheck, for this one of its targets")
    parser.add_argument("--list", action="store_true", help="name each disagreement")
    args = parser.parse_intermixed_args()
    {"pack": pack, "score": score}[args.step](args, targets.find(args.target))


if __name__ == "__main__":
    main()
