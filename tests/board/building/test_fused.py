"""The second, fused engine, and what `build` says of INT8, with the scripted TensorRT."""

import pytest
from support.build_rig import Rig, fault, fusable, variant

PLAIN = (variant("model.onnx", "none"),)
WHICH = (
    "import sys; from trtfit.board.building import ensure_engine; from trtfit.core.bundle import open_bundle; "
    "print(ensure_engine(open_bundle(sys.argv[1])).fused)"
)


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    rig.write_bundle(PLAIN, precision="fp16", **fusable())
    rig.script(nvrtc=True)
    return rig


def runs_fused(rig):
    return "-fused-" in rig.run(rig.bundle, code=WHICH).stdout


def test_run_gets_the_fused_engine_and_other_programs_the_first(rig):
    result = rig.build()
    first, second = rig.builds()
    assert (first["outputs"], first["halved"]) == (["boxes", "scores"], [])
    assert (second["outputs"], second["halved"]) == (["features"], ["picture", "features"])
    assert second["timings"] == ["model.onnx"]
    assert "fused" not in result.stdout.rpartition("/")[2] + (rig.bundle / "model.engine").read_text()
    assert runs_fused(rig) and rig.build().returncode == 0 and len(rig.builds()) == 2
    assert len(rig.run("engines", rig.bundle).stdout.splitlines()) == 2
    assert rig.build("--no-fuse").returncode == 0 and not runs_fused(rig)


def test_load_builds_both_but_never_only_the_second(rig):
    assert runs_fused(rig)
    next(rig.bundle.glob("engines/*-fused-*.engine")).write_text("damaged")
    assert not runs_fused(rig) and len(rig.builds()) == 2


def test_its_proof_does_not_cover_an_edited_decoding(rig):
    assert runs_fused(rig)
    fields = fusable()
    fields["fusion"] = fields["fusion"]._replace(scores=fields["fusion"].scores._replace(power=2.0))
    rig.write_bundle(PLAIN, precision="fp16", **fields)
    assert not runs_fused(rig)


@pytest.mark.parametrize("precision, maps", [("fp32", ["features"]), ("fp16", ["broadcast"])])
def test_what_is_computed_in_fp32_is_not_halved(rig, precision, maps):
    rig.write_bundle(PLAIN, precision=precision, **fusable(*maps))
    rig.build()
    assert rig.builds()[1]["outputs"] == maps and not set(maps) & set(rig.builds()[1]["halved"])


def test_without_a_timing_cache_it_is_built_only_on_request(rig):
    rig.script(nvrtc=True, version="7.1.3")
    assert "`build --fuse` adds" in rig.build().stderr and not runs_fused(rig)
    assert rig.build("--fuse").returncode == 0 and runs_fused(rig)


@pytest.mark.parametrize(
    "faults, script, maps, cause",
    [
        ([fault("prove fused", "box 3 is off")], {}, (), "its answers are wrong: box 3 is off"),
        ([fault("prove fused", "abort")], {}, (), "SIGABRT"),
        ([], {"fused_verdict": {"unproved": "the probe is weak"}}, (), "the probe is weak"),
        ([], {}, ("renamed",), "does not keep the name of the tensor 'renamed'"),
    ],
)
def test_its_failure_costs_only_speed_and_is_not_repeated(rig, faults, script, maps, cause):
    rig.write_bundle(PLAIN, **fusable(*maps))
    rig.script(*faults, nvrtc=True, **script)
    result = rig.build()
    assert result.returncode == 0 and cause in result.stderr and len(rig.engines()) == 1 and not runs_fused(rig)
    rig.script(nvrtc=True)
    assert cause in rig.build().stderr and not rig.builds()
    assert maps or (rig.build("--fuse").returncode == 0 and runs_fused(rig))


@pytest.mark.parametrize("script", [{}, {"nvrtc": True, "verdict": {"path": "cpu", "slower": "a kernel is wrong"}}])
def test_there_is_none_where_the_kernels_do_not_run(rig, script):
    rig.script(**script)
    assert rig.build().returncode == 0 and len(rig.builds()) == 1


@pytest.mark.parametrize("half, said", [(2.02, "INT8 is no faster on this GPU"), (3, "INT8 is 1.50 times as fast")])
def test_build_says_whether_int8_pays(rig, half, said):
    rig.write_bundle((variant("model.onnx", "none", precision="int8"), variant("float.onnx", "none")), precision="int8")
    rig.script(verdict={"milliseconds": 2})
    assert "`build --precision fp16` compares the two" in rig.build().stderr
    rig.script(verdict={"milliseconds": half})
    assert said in rig.build("--precision", "fp16").stderr and said in rig.build().stderr
