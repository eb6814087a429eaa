"""What `convert` and `demo` print about a new bundle."""

import shlex

from ..core.bundle import Bundle
from ..core.console import say


def print_summary(bundle: Bundle, next_steps: bool = True) -> None:
    manifest, first = bundle.manifest, bundle.manifest.variants[0]
    family = manifest.family if manifest.input else "no known detector, converted with its raw outputs"
    say(f"{manifest.source} for {manifest.target}: {family}")
    if manifest.repairs:
        say("\nWhat stood in TensorRT's way:")
        width = max(len(repair.rule) for repair in manifest.repairs)
        for repair in manifest.repairs:
            say(f"  {repair.rule:{width}}  {repair.problem}{'' if repair.exact else ' (repaired approximately)'}")
    say()
    for claim in manifest.claims:
        say(f"  {claim.status:11}  {claim.text}")
    if manifest.selection and manifest.classes:
        overlap = manifest.selection.iou_threshold
        say(
            f"\nNMS form {first.nms}, score threshold {manifest.selection.score_threshold:g}, IoU threshold "
            f"{'none' if overlap is None else format(overlap, 'g')}, {manifest.precision.upper()}."
        )
    say(f"Wrote {bundle.folder}, with a report in {bundle.folder / 'report.html'}")
    if manifest.commands:
        say(f"\nNext, on the machine with {first.consumer}:\n  cd {shlex.quote(str(bundle.folder))}")
        for command in manifest.commands:
            say(f"  {command}")
    elif next_steps:
        pyz = shlex.quote(str(bundle.folder / "trtfit.pyz"))
        say(f"\nNext, on the machine with the GPU:\n  python3 {pyz} build")
        if manifest.input:
            say(f"  python3 {pyz} run PICTURE --draw drawn")
