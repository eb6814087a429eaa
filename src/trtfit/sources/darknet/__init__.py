"""Reads a Darknet .cfg and its .weights."""

from pathlib import Path

from ...core.bundle.manifest import Claim
from ...core.errors import BadInput
from ...detector import Detector, one_stage
from ...detector.original import Original
from .. import labels
from ..conventions import Conventions
from ..hints import Hints
from ..lifted import Lifted
from . import keys, opencv
from .head import describe
from .network import Network
from .pair import read_pair
from .plain import PlainOriginal

_MAX_REMARKS = 5


def read(path: Path, hints: Hints) -> Lifted:
    """`path` is either half of the model."""
    if hints.head is not None:
        raise BadInput("--head is for ONNX models; a Darknet cfg states its own. Leave it out.")
    network, file = read_pair(path, hints)
    trunk, first = network.trunk(file), network.scales[0]
    conventions = Conventions(fit="letterbox" if network.cfg.net.flag("letter_box") else "stretch", fill=127.5)
    conventions = conventions.overruled(hints)
    spec, claims = conventions.input(network.width, network.height), _cfg_claims(network)
    family = "Darknet YOLOv2" if first.coding == "region" else "Darknet YOLO"
    steps = one_stage(trunk, describe(network.scales), spec, conventions.selection())
    detector = Detector(family, spec, steps, labels.of_model(range(first.classes)))
    original: Original
    if reason := opencv.why_not(network):
        original = PlainOriginal(detector)
        claims.append(Claim("assumed", f"the cfg's layers are read rightly. No second reader checked them: {reason}"))
    else:
        original = opencv.OpenCvOriginal(network, file, spec)
        claims.append(Claim("proved", "the layers, weights and anchors are read as OpenCV reads them"))
    return Lifted(detector, original, tuple(claims), conventions=conventions)


def _cfg_claims(network: Network) -> list[Claim]:
    cfg, claims = network.cfg, []
    if unknown := keys.unread(cfg.net):
        listed = ", ".join(key[:40] for key in unknown[:_MAX_REMARKS])
        claims.append(Claim("assumed", f"only training uses these keys of [net], which trtfit does not know: {listed}"))
    if cfg.remarks:
        more = f"; and {len(cfg.remarks) - _MAX_REMARKS} more" if len(cfg.remarks) > _MAX_REMARKS else ""
        claims.append(Claim("assumed", f"as in Darknet, the cfg's {'; '.join(cfg.remarks[:_MAX_REMARKS])}{more}"))
    if cfg.net.flag("letter_box"):
        claims.append(
            Claim("approximate", "Darknet's own letterbox can be a pixel smaller, as it rounds the size down")
        )
    nms_kind = network.scales[-1].nms_kind
    if nms_kind in ("greedynms", "diounms"):
        text = f"NMS goes by overlap alone; with nms_kind={nms_kind}, Darknet also weighs how far apart the centres are"
        claims.append(Claim("approximate", text))
    return claims
