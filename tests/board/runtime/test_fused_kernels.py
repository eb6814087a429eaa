"""The fused engine's kernels against NumPy: on the GPU where there is one, else compiled for the CPU."""

import numpy as np
import pytest
from support.emulated_gpu import use_gpu

from trtfit.board.device import cuda
from trtfit.board.device.layouts import LAYOUTS
from trtfit.board.runtime import kernels
from trtfit.board.runtime.gpu_decode import Decoder, Map
from trtfit.board.runtime.gpu_nms import Results, Selector
from trtfit.board.runtime.gpu_resize import Resizer
from trtfit.core.fusion import BoxCoding, ExtraCoding, Fusion, Scoring
from trtfit.core.spec import KEYPOINTS, MASKS, ROTATED, Classes, InputSpec, Selection
from trtfit.core.steps import decoding
from trtfit.core.steps.preprocess import prepare
from trtfit.core.steps.selecting import select

BATCH, ANCHORS, GRIDS = 2, 2, ((9, 7), (3, 5))
HEADS = {
    "yolov5": (BoxCoding(centre="sigmoid", size="sigmoid_square"), Scoring("sigmoid", columns=11), Scoring("sigmoid")),
    "yolov8": (BoxCoding(edges=True, bins=16), Scoring("sigmoid", columns=24), None),
    "ssd": (
        BoxCoding(swapped=True, size="exp", growth=(0.2, 0.1), most=0.3, clip=True),
        Scoring("softmax", 1, 2, 9, 1),
        None,
    ),
    "roots": (BoxCoding(centre="tanh", size="sigmoid"), Scoring("softmax", 0.4, columns=3), Scoring("sigmoid", 0.6)),
    "unbounded": (BoxCoding(size="square"), Scoring(columns=2), Scoring("sigmoid")),
    "bare": (BoxCoding(edges=True), Scoring(columns=3), None),
}
HEADS.update(
    pose=HEADS["bare"] + (ExtraCoding(KEYPOINTS, 15, 3, "sigmoid", 2, -0.5),),
    face=HEADS["yolov5"] + (ExtraCoding(KEYPOINTS, 14, 2, scale=0.1),),
    masks=HEADS["bare"] + (ExtraCoding(MASKS, 32),),
    rotated=HEADS["yolov8"] + (ExtraCoding(ROTATED, 1, 0, "sigmoid", 3.1, -0.8, (48, 32)),),
)
STORAGE = [("LINEAR", "f4")] + [(name, "f2") for name in LAYOUTS]


@pytest.fixture
def module(monkeypatch, tmp_path):
    module = use_gpu(monkeypatch, tmp_path)
    with cuda.Current():
        yield module


def made_up(head, dtype):
    """A fusion with its rows, and a batch of each map. A cell holds its anchors' numbers one after another."""
    random, widths = np.random.RandomState(0), Fusion((), (), *HEADS[head]).widths
    shapes = tuple((ANCHORS * sum(widths),) + grid for grid in GRIDS)
    firsts = np.array(
        [
            (number, anchor * sum(widths), cell)
            for number, grid in enumerate(GRIDS)
            for cell in range(np.prod(grid))
            for anchor in range(ANCHORS)
        ]
    )
    places = np.stack([firsts + [0, start, 0] for start in np.cumsum((0,) + widths[:-1])]).astype(np.int32)
    priors = random.uniform([[0.2], [-0.1], [0.05]], [[0.8], [-0.02], [0.2]], (len(firsts), 3, 2)).astype(np.float32)
    maps = [random.normal(0, 2, (BATCH,) + shape).astype(dtype) for shape in shapes]
    return Fusion(("a", "b"), shapes, *HEADS[head]), decoding.Rows(places, priors), maps


@pytest.mark.parametrize("layout, dtype", STORAGE)
@pytest.mark.parametrize("head", HEADS)
def test_decoding_equals_numpy_and_drops_no_candidate(module, head, layout, dtype):
    (fusion, rows, maps), stream, layout = made_up(head, dtype), cuda.Stream(), LAYOUTS[layout]
    assert decoding.fits(fusion, rows)
    count, classes = len(rows.priors), fusion.scores.columns - fusion.scores.first
    memory = [cuda.DeviceMemory(layout.pack(data).nbytes) for data in maps]
    for block, data in zip(memory, maps):
        stream.upload(block.address, layout.pack(data))
    no_extras = np.zeros((BATCH, count, fusion.extras.given if fusion.extras else 0), np.float32)
    extras_table = cuda.DeviceMemory(no_extras.nbytes)
    stored = [Map(block.address, np.dtype(dtype), layout) for block in memory]
    decoder = Decoder(module, stream, fusion, rows, stored, extras_table.address)
    tables = [cuda.DeviceMemory(4 * BATCH * count * width) for width in (4, classes)]
    select_job = kernels.SelectJob(boxes=tables[0].address, box_count=count, classes=classes)
    decoder.enqueue(decoder.job(select_job, tables[1].address), BATCH)
    boxes, scores = (
        stream.download(table.address, (BATCH, count, table.size // 4 // BATCH // count), "f4") for table in tables
    )
    extras = stream.download(extras_table.address, no_extras.shape, "f4")
    for item in range(BATCH):
        expected = decoding.decode(fusion, rows, [data[item] for data in maps], classes)
        np.testing.assert_allclose(boxes[item], expected.boxes, 1e-5, 1e-5)
        np.testing.assert_allclose(scores[item], expected.scores, 1e-5, 1e-6)
        if fusion.extras:
            np.testing.assert_allclose(
                extras[item], decoding.decode_extras(fusion, rows, [data[item] for data in maps]), 1e-4, 1e-4
            )

    spec, names = InputSpec(32, 32), Classes(tuple(range(classes)), ("",) * classes)
    resizer, ranked = Resizer(module, stream, spec, 0, BATCH), np.sort(scores[0], axis=None)
    for threshold, best_only in ((ranked[-9], True), (ranked[-60], False), (0, True)):  # each exactly a score
        selection = Selection(float(threshold), 0.5, 80, 80, best_only)
        stream.upload(tables[0].address, np.zeros_like(boxes))
        stream.upload(extras_table.address, no_extras)
        results = Results(resizer, spec, names, 80, BATCH)
        selector = Selector(module, stream, results, selection, tables[0].address, 0, scores.shape, decoder=decoder)
        selector.enqueue(BATCH)
        picked = stream.download(selector.picks.address, (BATCH, 80, 2), np.int32)
        written = stream.download(extras_table.address, no_extras.shape, "f4")
        for item in range(BATCH):
            picks = select(boxes[item], scores[item], selection)
            assert len(picks.rows) or item
            np.testing.assert_array_equal(picked[item, : len(picks.rows)].T, picks)
            np.testing.assert_array_equal(written[item, picks.rows], extras[item, picks.rows])


@pytest.mark.parametrize("change", [(0, 0, 2), (1, 1, 30), (2, 2, 63), (0, 2, -1)])
def test_rows_that_reach_outside_their_maps_do_not_fit(change):
    fusion, rows, _ = made_up("yolov5", "f4")
    source, field, value = change
    rows.places[source, 0, field] = value
    assert not decoding.fits(fusion, rows)


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("name", LAYOUTS)
def test_resizing_writes_halves_in_each_layout(module, name, antialias):
    spec, layout, stream = (
        InputSpec(20, 12, fit="letterbox", fill=(1.5, 114, 0), antialias=antialias),
        LAYOUTS[name],
        cuda.Stream(),
    )
    pictures = [np.random.RandomState(0).randint(0, 256, size).astype(np.uint8) for size in ((97, 131, 3), (5, 30, 3))]
    expected = layout.pack(np.stack([prepare(spec, picture) for picture in pictures]).astype(np.float16))
    planes = cuda.DeviceMemory(expected.nbytes)
    resizer = Resizer(module, stream, spec, planes.address, 2, layout.lanes)
    resizer.take(pictures, 2)
    resizer.enqueue(2)
    np.testing.assert_array_equal(stream.download(planes.address, expected.shape, np.float16), expected)
