"""What `build` asks of each TensorRT version, what it refuses, and what it does not build twice."""

import json
import shutil
from pathlib import Path

import pytest
from support.build_rig import DESKTOP, NANO, ORIN, XAVIER, Rig, fault, variant, with_plugin

from trtfit.core.bundle import sha256
from trtfit.core.bundle.manifest import Tensor
from trtfit.core.spec import InputSpec

ENSURE = (
    "import json, sys; from trtfit.board import building; from trtfit.core import bundle; "
    "e = building.ensure_engine(bundle.open_bundle(sys.argv[1]), *sys.argv[2:]); "
    "print(json.dumps([str(e.path), e.variant.nms, e.variant.batch.max, e.precision]))"
)
DECODE = ["anchors", "(Unnamed Layer* 2) [Shuffle]", "fp32/decode"]


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


def built(rig, *words, **options):
    result = rig.build(*words, **options)
    assert result.returncode == 0, result.stderr
    return Path(result.stdout.strip())


def ensured(rig, *words):
    return json.loads(rig.run(rig.bundle, *words, code=ENSURE).stdout)


@pytest.mark.parametrize(
    "version, constraint, sources, pools",
    [
        ("7.1.3", "STRICT_TYPES", None, []),
        ("8.0.1", "STRICT_TYPES", 0, []),
        ("8.2.1", "PREFER_PRECISION_CONSTRAINTS", 0, []),
        ("8.5.2", "PREFER_PRECISION_CONSTRAINTS", 0b1000, ["WORKSPACE"]),
        ("8.6.2", "PREFER_PRECISION_CONSTRAINTS", 0b1000, ["TACTIC_DRAM", "WORKSPACE"]),
        ("10.3.0", "PREFER_PRECISION_CONSTRAINTS", 0b1000, ["TACTIC_DRAM", "WORKSPACE"]),
    ],
)
@pytest.mark.slow(keep=2)
def test_fp16_by_flag_holds_the_decode_in_fp32(rig, version, constraint, sources, pools):
    rig.script(version=version, gpu=XAVIER)
    built(rig, "--precision", "FP16")
    (asked,) = rig.builds()
    assert asked["flags"] == ["FP16", constraint] and asked["network_flags"] == 1
    assert asked["fp32_layers"] == DECODE and asked["fp32_outputs"] == DECODE + ["fp32/cast"]
    assert asked.get("sources") == sources and sorted(asked["pools"]) == pools and asked["workspace"] >= 128


def test_fp32_is_not_rounded_to_tf32(rig):
    built(rig)
    assert [(asked["flags"], asked["fp32_layers"]) for asked in rig.builds()] == [([], [])]


def test_a_strongly_typed_version_picks_a_graph_or_prints_the_command(rig):
    rig.script(version="11.1.0")
    result = rig.build("--precision", "fp16")
    assert result.returncode == 1 and not rig.builds()
    assert "trtfit convert 'my ssd.onnx' -o 'my bundle' --target trt-11.1 --precision fp16" in result.stderr
    rig.write_bundle((variant("model.onnx", "none"), variant("half.onnx", "none", precision="fp16")))
    built(rig, "--precision", "fp16")
    assert [(asked["graph"], asked["flags"]) for asked in rig.builds()] == [("half.onnx", [])]


def test_int8_comes_from_a_quantised_graph_or_from_a_calibration_cache(rig):
    assert "--precision int8 --images PICTURES" in rig.build("--precision", "int8").stderr
    rig.write_bundle((variant("model.onnx", "none"), variant("qdq.onnx", "none", precision="int8")), precision="int8")
    built(rig)
    assert [(asked["graph"], asked["flags"][:2], asked["calibration"]) for asked in rig.builds()] == [
        ("qdq.onnx", ["FP16", "INT8"], None)
    ]
    rig.script(version="7.1.3", gpu=XAVIER)
    rig.write_bundle(calibration="int8.cache", precision="int8")
    built(rig)
    assert [(asked["flags"][:2], asked["calibration"]) for asked in rig.builds()] == [(["FP16", "INT8"], "int8.cache ")]


@pytest.mark.parametrize(
    "gpu, words, phrase",
    [
        (NANO, ["--precision", "int8"], "no INT8"),
        (["NVIDIA Tegra X2", [6, 2], 8 << 30, 6 << 30, True], ["--precision", "int8"], "no INT8"),
        (DESKTOP, ["--precision", "fp16", "--dla"], "has no DLA"),
        (XAVIER, ["--dla"], "the DLA has no FP32"),
        (None, [], "needs a GPU"),
        (DESKTOP, ["--nms", "plain"], "--nms plain"),
        (DESKTOP, ["--batch", "4"], "--batch 4"),
        (DESKTOP, ["--memory", "100"], "cannot fit"),
    ],
)
def test_what_cannot_work_is_refused_before_any_building(rig, gpu, words, phrase):
    rig.script(gpu=gpu)
    rig.write_bundle(calibration="int8.cache")
    result = rig.build(*words)
    assert result.returncode == 1 and phrase in result.stderr
    assert {entry["phase"] for entry in rig.journal()} == {"import"}


def test_the_dla_lists_the_layers_that_fall_back(rig):
    rig.script(gpu=XAVIER)
    report = rig.build("--precision", "fp16", "--dla").stderr
    assert "5 of 6 layers fall back" in report and "\n  sigmoid\n" in report and "\n  conv\n" not in report
    assert "GPU_FALLBACK" in rig.builds()[0]["flags"] and "GPU_FALLBACK" not in rig.builds("stage.onnx")[0]["flags"]
    assert [entry["proved_for_dla"] for entry in rig.journal() if "proved_for_dla" in entry] == [True]


def test_tensorrt_7s_objects_are_freed_before_the_proof_and_no_later_ones_are_touched(rig):
    rig.script(version="7.1.3")
    built(rig)
    journal = rig.journal()
    before = journal[: [entry.get("phase") for entry in journal].index("prove")]
    made, freed = ([entry[key] for entry in before if key in entry] for key in ("made", "freed"))
    assert freed == ["engine", "plan", "config", "parser", "network"] * 2 + ["builder"]
    assert sorted(made) == sorted(freed)
    rig.script(version="8.0.1")
    built(rig)
    assert not any("freed" in entry for entry in rig.journal())


@pytest.mark.parametrize("gpu, engines, caches", [(ORIN, 2, 2), (XAVIER, 1, 1)], ids=["orin", "xavier"])
def test_an_engine_is_not_run_on_a_gpu_of_the_same_name_and_another_size(rig, gpu, engines, caches):
    rig.script(gpu=gpu + [16])
    built(rig, "--precision", "fp16")
    rig.script(gpu=gpu + [4])
    assert ensured(rig)[3] == "fp16" and len(rig.builds()) == 1
    assert len(rig.engines()) == engines and len(rig.timing_caches()) == caches


def test_a_smaller_batch_needs_no_new_conversion_and_is_what_runs(rig):
    rig.write_bundle(with_plugin((1, 4, 8)))
    engine = built(rig, "--batch", "2", "--precision", "fp16")
    assert rig.builds()[0]["shapes"] == {"picture": [[count, 3, 64, 64] for count in (1, 2, 2)]}
    assert sorted(rig.builds("stage.onnx")[0]["shapes"]) == ["boxes", "scores"]
    assert ensured(rig) == [str(engine), "efficient", 2, "fp16"] and len(rig.builds()) == 1
    assert ensured(rig, "fp32")[2:] == [2, "fp32"]


def test_the_nms_form_is_the_option_then_the_manifests(rig):
    rig.write_bundle(nms="none")
    built(rig), built(rig, "--nms", "efficient")
    assert [asked["graph"] for asked in rig.builds()] == ["none.onnx", "model.onnx"]


def test_with_nvrtc_the_runtimes_own_nms_is_the_default(rig):
    rig.script(nvrtc=True)
    assert ensured(rig)[:2] == [str(built(rig)), "none"] and len(rig.builds()) == 1
    rig.write_bundle(nms="efficient")
    assert ensured(rig)[1] == "efficient"


def test_a_bundle_for_another_target_is_noticed(rig):
    assert "was made for" not in rig.build().stderr
    rig.script(version="8.2.1")
    rig.write_bundle(hints={"size": [64, 32], "mean": [-1, 2, 3], "best_class_only": False})
    report = rig.build().stderr
    assert "made for trt-8.5, but this machine has TensorRT 8.2.1" in report
    assert "--target trt-8.2 --size 64x32 --mean=-1,2,3 --every-class\n" in report and "adding any --labels" in report


GIVEN = ("--target", "jetpack-5.1", "--board", "xavier-nx", "--nms", "efficient", "--labels", "my names.txt")
ANEW = "trtfit convert 'models/my ssd.onnx' -o 'my bundle' "


@pytest.mark.parametrize(
    "version, more, words, expected",
    [
        ("8.2.1", (), [], "--target trt-8.2 --nms efficient --labels 'my names.txt'"),
        ("7.1.3", (), [], "--target trt-7.1 --labels 'my names.txt'"),
        ("8.5.2", (), ["--precision", "int8"], "'my names.txt' --precision int8 --images PICTURES"),
        ("8.5.2", ("--images", "mine"), ["--precision", "int8"], "'my names.txt' --images mine --precision int8"),
        ("8.5.2", (), ["--nms", "plain", "--batch", "9"], "--nms plain --labels 'my names.txt' --batch 1:2:9"),
    ],
)
def test_advice_keeps_the_users_flags_and_adds_all_that_was_asked(rig, version, more, words, expected):
    rig.script(version=version)
    rig.write_bundle(with_plugin((1, 2, 4)), arguments=GIVEN + more, source_path="models/my ssd.onnx", nms="efficient")
    report = rig.build(*words).stderr
    (command,) = [line.strip() for line in report.splitlines() if "trtfit convert" in line]
    assert command.startswith(ANEW) and command.endswith(expected) and "--board" not in command
    assert "adding any" not in report


def test_no_command_is_printed_for_a_form_that_convert_would_refuse(rig):
    rig.script(version="11.1.0")
    result = rig.build("--nms", "batched")
    assert result.returncode == 1 and "Leave --nms out" in result.stderr and "trtfit convert" not in result.stderr


def test_an_explained_failure_gets_the_users_own_command(rig):
    rig.script(fault("parse", "Unsupported ONNX data type: UINT8 (2)", times=9))
    rig.write_bundle(arguments=("--labels", "names.txt"), source_path="models/my ssd.onnx")
    report = rig.build().stderr
    assert ANEW + "--labels names.txt --target trt-8.5\n" in report
    assert not any(placeholder in report for placeholder in ("BUNDLE", "MODEL", "TARGET", "trtfit's convert"))


def test_an_unchanged_request_builds_nothing_even_after_a_move(rig):
    engine = built(rig)
    rig.bundle = Path(shutil.move(str(rig.bundle), str(rig.bundle.with_name("moved"))))
    assert built(rig).name == engine.name and len(rig.builds()) == 1


@pytest.mark.parametrize("change", ["weights", "tensorrt", "gpu", "damaged engine", "damaged record"])
@pytest.mark.slow(keep=1)
def test_run_gets_a_new_engine_in_place_of_a_stale_one(rig, change):
    engine = built(rig)
    rig.script(version="8.5.3" if change == "tensorrt" else "8.5.2", gpu=XAVIER if change == "gpu" else DESKTOP)
    rig.write_bundle(weights="new" if change == "weights" else "")
    if change.startswith("damaged"):
        engine.with_suffix(".engine" if "engine" in change else ".json").write_text("[")
    assert Path(ensured(rig)[0]).read_text().startswith("engine of model.onnx") and len(rig.builds()) == 1


def test_a_changed_graph_is_not_built(rig):
    built(rig)
    (rig.bundle / "model.onnx").write_text("tampered")
    result = rig.build()
    assert result.returncode == 2 and "has changed since it was verified" in result.stderr


def test_builds_side_by_side_share_one_timing_cache(tmp_path):
    shared = {"TRTFIT_CACHE": str(tmp_path / "cache")}
    slow, quick = Rig(tmp_path / "slow"), Rig(tmp_path / "quick")
    slow.script(fault("build", "slow", graph="model.onnx"))
    process = slow.start("build", slow.bundle, env=shared)
    slow.child_at("build")
    built(quick, "--nms", "none", env=shared)
    process.communicate(timeout=30)
    built(slow, "--rebuild", env=shared)
    assert slow.builds()[-1]["timings"] == ["model.onnx", "none.onnx", "stage.onnx"]


def test_a_build_that_crashes_keeps_the_timings_that_it_has_made(rig):
    rig.script(fault("build", "abort", times=99), timed=["first", "second"])
    assert rig.build("--nms", "none").returncode == 1
    rig.script()
    built(rig, "--nms", "none")
    assert rig.builds()[-1]["timings"] == ["first", "second"]


def test_a_machines_bundles_share_their_timings_and_those_that_an_earlier_release_left(tmp_path):
    old, new = Rig(tmp_path / "old"), Rig(tmp_path / "new")
    built(old, "--nms", "none", env={"TRTFIT_CACHE": str(old.bundle / "engines")})
    home = {"XDG_CACHE_HOME": str(tmp_path / "home")}
    built(old, env=home)
    built(new, "--nms", "none", env=home)
    assert new.builds()[-1]["timings"] == ["model.onnx", "none.onnx", "stage.onnx"]


def test_a_damaged_timing_cache_never_reaches_tensorrt(rig):
    built(rig, "--nms", "none")
    (cache,) = rig.timing_caches()
    built(rig, "--nms", "none", "--rebuild")
    cache.write_bytes(cache.read_bytes()[:-1])
    built(rig, "--nms", "none", "--rebuild")
    assert [asked["timings"] for asked in rig.builds()] == [[], ["none.onnx"], []]


def test_the_engine_can_be_copied_out_but_not_over_the_model(rig, tmp_path):
    assert built(rig, "-o", tmp_path / "out.plan").read_bytes() == rig.engines()[0].read_bytes()
    assert rig.build("-o", rig.bundle / "model.onnx").returncode == 2
    assert (rig.bundle / "model.onnx").read_text() == "model.onnx "


@pytest.mark.parametrize("words", [["--batch", "0"], ["--size", "64x64"], ["--size", "wide"], ["--memory", "-1"]])
def test_bad_options_are_bad_usage(rig, words):
    assert rig.build(*words).returncode == 2 and not rig.journal()


def for_consumer(consumer, engine):
    return (
        variant("model.onnx", "efficient", plugins=("EfficientNMS_TRT",), consumer=consumer, engine=engine),
        variant("plain.onnx", "plain", consumer=consumer, engine=engine),
        variant("none.onnx", "none"),
    )


def test_a_consumer_finds_its_engine_and_run_keeps_its_own(rig):
    rig.write_bundle(for_consumer("jetson-inference", "model.onnx.{tensorrt}.engine"), commands=("build", "detectnet"))
    result, place = rig.build(), rig.bundle / "model.onnx.8502.engine"
    assert result.stdout.strip() == str(place) and place.read_text().startswith("engine of model.onnx")
    assert (rig.bundle / "model.onnx.sha256sum").read_text() == sha256(rig.bundle / "model.onnx") + "\n"
    assert "\n  detectnet\n" in result.stderr and "no spaces" in result.stderr
    place.unlink()
    assert built(rig) == place and place.exists() and len(rig.builds()) == 1
    assert ensured(rig)[1] == "none"
    assert rig.build("--batch", "2").returncode == 1


@pytest.mark.parametrize("shape", [(252, 4), (1, 252, 4)])
def test_outputs_that_detectnet_would_misread_are_named(rig, shape):
    first, *others = for_consumer("jetson-inference", "model.onnx.{tensorrt}.engine")
    rig.write_bundle((first._replace(outputs=(Tensor("boxes", "boxes", "float32", shape),)), *others))
    assert ("lack a batch axis" in rig.build().stderr) == (len(shape) == 2)


def test_a_consumer_falls_back_to_its_own_plain_form(rig):
    rig.script(fault("prove", "a detection is missing", graph="model.onnx"), verdict={"unproved": "no object"})
    rig.write_bundle(for_consumer("triton", "triton/detector/1/model.plan"))
    report = rig.build().stderr
    assert (rig.bundle / "triton/detector/1/model.plan").read_text().startswith("engine of plain.onnx")
    assert "Falling back to the `plain` form" in report and "NOT PROVED" in report


@pytest.mark.parametrize("place", ["../outside.plan", "model.onnx"])
def test_a_manifest_cannot_put_the_engine_anywhere_else(rig, place):
    rig.write_bundle(for_consumer("triton", place))
    assert rig.build().returncode == 2
    assert (
        not (rig.bundle.parent / "outside.plan").exists() and (rig.bundle / "model.onnx").read_text() == "model.onnx "
    )


def test_run_is_told_the_path_that_was_proved(rig):
    rig.script(verdict={"path": "cpu", "slower": "a 9x7 frame is resized wrongly"})
    assert "`run` runs resizing and NMS on the CPU here, which is slower: a 9x7 frame" in rig.build().stderr
    code = "import sys; from trtfit.board import building; from trtfit.core import bundle\n"
    code += "print(building.ensure_engine(bundle.open_bundle(sys.argv[1])).runs_on)"
    assert rig.run(rig.bundle, code=code).stdout.strip() == "cpu"


def as_an_earlier_release_left_it(rig):
    (path,) = (rig.bundle / "engines").glob("fp32-*.json")
    record = json.loads(path.read_text())
    path.write_text(json.dumps({name: record[name] for name in ("key", "sha256", "graph", "peak_mb", "unproved")}))


def test_an_engine_from_an_earlier_proof_is_proved_again_and_not_built_again(rig):
    rig.build()
    as_an_earlier_release_left_it(rig)
    rig.script()
    assert "Proving it again" in rig.build().stderr and not rig.builds()
    assert [entry["phase"] for entry in rig.journal() if entry.get("phase") in ("stage", "prove")] == ["stage", "prove"]
    assert "up to date" in rig.build().stderr


def test_and_is_thrown_away_if_it_fails_then(rig):
    rig.build("--nms", "none")
    as_an_earlier_release_left_it(rig)
    rig.script(fault("prove", "the scores part"))
    assert rig.build("--nms", "none").returncode == 1 and not rig.engines()


def test_an_edited_input_is_proved_again_and_never_costs_the_engine(rig):
    rig.build()
    rig.write_bundle(input=InputSpec(64, 64, fit="letterbox"))
    assert "to be proved again" in rig.run("engines", rig.bundle).stdout
    rig.script(fault("prove", "the boxes part"))
    result = rig.build()
    assert result.returncode == 1 and "manifest.json has been edited" in result.stderr
    rig.write_bundle()
    assert "up to date" in rig.build().stderr and not rig.builds()


def test_kernels_that_could_not_be_compiled_are_proved_once_they_can(rig):
    rig.build("--nms", "none")
    rig.script(nvrtc=True)
    assert "Proving it again" in rig.build("--nms", "none").stderr
