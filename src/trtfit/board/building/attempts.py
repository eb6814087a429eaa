"""Tries until there is a proved engine: down the ladder for memory, then with a simpler NMS form."""

import os
import re
from typing import Any, Dict, Optional

from ...core.bundle.manifest import Variant
from ...core.errors import Refused
from ...core.files import remove
from ..device import machine
from . import child, plan, store, timings
from .buildlog import LogFile
from .choice import Choice, other_target
from .host import Host
from .records import edited_since, meaning_key, proof_key
from .source import Source, fixed_shape
from .supervisor import Failure, Outcome, Supervisor

_LOG_PREFIX = re.compile(r"^(\[[^]]*\] )+")


class Attempts:
    def __init__(self, supervisor: Supervisor, source: Source, choice: Choice, host: Host, slot: store.Slot) -> None:
        self._supervisor, self._source, self._choice, self._host, self._slot = supervisor, source, choice, host, slot

    def keep(self, earlier: Optional[Dict[str, Any]]) -> Dict[str, Any]:
        """Puts the engine into the slot, whose lock the caller holds, and returns its record.

        With the record of an `earlier` engine, that engine is proved again instead of being built.
        """
        host, slot = self._host, self._slot
        self._supervisor.log = LogFile(slot.log, keep=earlier is not None)
        try:
            outcome = self._run(earlier)
            proof = {"proof": proof_key(), "meaning": meaning_key(self._source), "had_nvrtc": host.own_nms}
            return slot.keep(dict(outcome, multiprocessors=host.multiprocessors, **proof))
        finally:
            slot.clear_candidate()
            self._supervisor.log.close()

    def _run(self, earlier: Optional[Dict[str, Any]]) -> Dict[str, Any]:
        """Leaves the engine as the slot's candidate, and returns what its record is to say."""
        variants, fell_back, kept = self._choice.variants, None, None
        if earlier:
            kept = next(variant for variant in variants if variant.file == earlier["graph"])
            variants, fell_back = variants[variants.index(kept) :], earlier.get("fell_back")
        ladder = self._plan(variants[0])
        for variant in variants:
            outcome = self._climb_down(variant, ladder, variant is kept)
            if outcome.failure is None:
                return dict(outcome.result, graph=variant.file, fell_back=fell_back, peak_mb=outcome.peak_mb)
            failure = outcome.failure
            if earlier and variant is kept and failure.kind == "wrong":
                if edited_since(earlier, self._source):  # the engine may have taken hours, and is not to blame
                    raise Refused(
                        "manifest.json has been edited, and {}. Undo the edit, or convert again.".format(
                            _summary(failure)
                        )
                    )
                remove(self._slot.engine)
            if failure.kind in ("memory", "disk") or variant is self._choice.variants[-1]:
                break
            fell_back = _summary(failure)
            self._supervisor.tell("The `{}` NMS form does not work here: {}.".format(variant.nms, fell_back))
            other = "`plain` form." if variant.consumer else "`none` form, with the runtime's own NMS."
            self._supervisor.tell("Falling back to the " + other)
            ladder.forget_tactics()
        raise Refused(_summary(failure) if self._choice.fused else self._explain(failure, variant))

    def _plan(self, variant: Variant) -> plan.Ladder:
        shapes = [fixed_shape(tensor, 1, self._choice.request.size) for tensor in variant.inputs]
        load = plan.load_of(
            self._source.weight_bytes(variant), shapes, variant.batch.max, self._source.bundle.manifest.shortlist
        )
        room = self._supervisor.meter.tightest()
        warning = plan.check(self._host, load, room)
        self._check_disk(load.weights)
        ladder = plan.Ladder(self._host, load, room)
        form = "" if self._source.bundle.manifest.input is None else ", NMS form " + variant.nms
        free = " {} MB are free.".format(room.available) if room else ""
        self._supervisor.tell(
            "Plan: {}, batch {}{}, with {}.{}".format(
                self._choice.precision.upper(), variant.batch.max, form, ladder.describe(), free
            )
        )
        if warning:
            self._supervisor.tell(warning)
        return ladder

    def _check_disk(self, weights_mb: float) -> None:
        folder = self._slot.engine.parent
        disk = os.statvfs(str(folder))
        free = (disk.f_bavail if os.geteuid() else disk.f_bfree) * disk.f_frsize >> 20
        least = int(weights_mb / {"fp32": 1, "fp16": 2}.get(self._choice.precision, 4) / 2)
        if disk.f_blocks and free < least:
            raise Refused(
                "the engine will take over {} MB, and {} has {} MB free. Make room.".format(least, folder, free)
            )

    def _climb_down(self, variant: Variant, ladder: plan.Ladder, again: bool) -> Outcome:
        missing = sorted(set(variant.plugins) - set(self._host.plugins))
        if missing:
            return Outcome({}, Failure("refused", "{} has no {}".format(self._host.library.title, missing[0])), 0)
        self._slot.clear_candidate()
        if again:
            self._slot.reopen()
        job = child.Build(
            recipe=self._choice.recipe(self._source, variant),
            resources=ladder.resources,
            variant=variant,
            candidate=self._slot.candidate,
            timings=timings.places(self._host.identity, self._slot.engine.parent),
            bundle=None if self._source.bare else self._source.bundle.folder.absolute(),
            stage=self._choice.stage_recipe(self._source, variant),
            has_gpu=self._host.gpu is not None,
            proved_before=again,
        )
        while True:
            self._evict_page_cache(ladder.shared_mb)
            self._supervisor.progress.enter("loading TensorRT")
            job = job._replace(resources=ladder.resources)
            outcome = self._supervisor.run(job, ladder.resources.frugal)
            if outcome.failure is None or not ladder.step(outcome.failure.kind, outcome.failure.skipped):
                return outcome
            built = self._slot.candidate.exists()
            step = (
                "The engine is built; proving it in a fresh process"
                if built
                else "Trying again with " + ladder.describe()
            )
            self._supervisor.tell("{}.\n{}.".format(_sentence(_summary(outcome.failure)), step))

    def _evict_page_cache(self, wanted_mb: int) -> None:
        gained = self._supervisor.meter.evict_page_cache(wanted_mb)
        if gained:
            self._supervisor.tell("Freed {} MB of page cache, which CUDA may not take by itself.".format(gained))

    def _explain(self, failure: Failure, variant: Variant) -> str:
        lines = ["the build failed: {}.".format(_summary(failure))]
        if failure.kind == "memory":
            smaller = "`build --batch 1` needs less. " if variant.batch.max > 1 else ""
            advice = "It does not fit even with the least that TensorRT can work in. " + smaller
            advice += "\n".join(filter(None, [plan.advice_for(self._host), machine.page_cache_advice()]))
        elif failure.kind == "disk":
            advice = "Make room in {} and build again.".format(self._slot.engine.parent)
        elif failure.kind == "stall":
            advice = "The GPU or its driver may have hung: see `dmesg`, restart the machine and build again."
        elif failure.kind == "wrong":
            advice = "The engine was not kept."
            advice += "" if self._choice.precision == "fp32" else " Try a higher --precision."
        else:
            advice = self._diagnose(failure)
        mismatch = (
            None if failure.kind in ("memory", "disk") else other_target(self._source, self._host, self._choice.request)
        )
        return "\n".join(filter(None, lines + [advice, mismatch, "The whole log is in {}".format(self._slot.log)]))

    def _diagnose(self, failure: Failure) -> str:
        from ..explain import explain_log  # its many patterns take a while to compile
        from ..explain.findings import CONVERT, CONVERT_ORIGINAL

        source, explanation = self._source, explain_log(failure.log + "\n" + failure.reason)
        own = (CONVERT,) if source.bare else (CONVERT, CONVERT_ORIGINAL)  # these become the user's own command
        causes, flags, converts = [], [], source.bare and not explanation.known
        for cause in explanation.causes:
            commands = [command for command in cause.cure.commands if command.startswith(own)] if cause.cure else []
            if cause.cure and commands:
                flags += commands[0].partition("{target}")[2].replace("{pictures}", "PICTURES").split()
                cause, converts = cause._replace(cure=cause.cure._replace(commands=())), True
            causes.append(cause)
        if explanation.known:  # its line numbers would be those of this excerpt, not of the log
            lines = [explanation._replace(causes=causes, harmless=()).render(line_numbers=False)]
        else:
            lines = ["  " + _LOG_PREFIX.sub("", line)[:300] for line in failure.errors[:3]]
        if converts:
            command = source.convert_command(self._host, self._choice.request, *flags)
            lines += ["To repair the model for this machine, {}:".format(source.on_a_pc), "    " + command]
        return "\n".join(lines)


def _summary(failure: Failure) -> str:
    reason = {"wrong": "its answers are wrong: {}", "parse": "TensorRT's parser refuses the graph: {}"}
    text = reason.get(failure.kind, "{}").format(failure.reason.rstrip(". \n"))
    return "while {}, {}".format(failure.phase, text) if failure.phase and failure.kind != "parse" else text


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]
