"""The runtime beside PyTorch, in one process."""

from pathlib import Path

import pytest

from trtfit.board.api import load
from trtfit.core.errors import BadInput
from trtfit.core.pictures import read_picture


@pytest.mark.engine("sample-none", "fp32")
def test_it_takes_tensors_that_pytorch_is_still_writing(built):
    torch = pytest.importorskip("torch")
    picture = read_picture(Path(__file__).parents[2] / "src/trtfit/sample/picture.png")
    source, ones = torch.from_numpy(picture).cuda(), torch.ones(4096, 4096, device="cuda")
    detector = load(built, backend="tensorrt", precision="fp32")
    expected = detector(picture)
    assert expected and detector(torch.from_numpy(picture)) == expected
    for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            planes = torch.zeros_like(source.permute(2, 0, 1).contiguous())
            slow = ones @ ones @ ones
            planes.copy_(source.permute(2, 0, 1))
            assert detector(planes.permute(1, 2, 0)) == expected
            assert slow[0, 0].item() == 4096**2
    assert list(detector.stream(source.clone() for _ in range(5))) == [expected] * 5
    with pytest.raises(BadInput, match="uint8"):
        detector(source.float())
