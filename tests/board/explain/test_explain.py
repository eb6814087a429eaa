import gzip
import io
import json
import struct
import sys
import textwrap

import pytest

from trtfit.board.commands import COMMANDS, dispatch
from trtfit.board.commands import explain as command
from trtfit.board.explain import diagnosis, explain_log
from trtfit.board.explain.findings import Role
from trtfit.board.explain.log import GAP, NUMBER
from trtfit.core.facts.parser_messages import MESSAGES

TOP_K = """\
&&&& RUNNING TensorRT.trtexec [TensorRT v8201] # trtexec --onnx=birds.onnx
[W] [TRT] onnx2trt_utils.cpp:366: Your ONNX model has been generated with INT64 weights, while TensorRT does not.
[E] [TRT] ModelImporter.cpp:773: While parsing node number 12 [TopK -> "best"]:
[E] [TRT] ModelImporter.cpp:779: ERROR: builtin_op_importers.cpp:4519 In function importTopK:
[8] Assertion failed: (inputs.at(1).is_weights()) && "This version of TensorRT only supports input K as an initializer."
[E] Failed to parse onnx file
[E] Engine set up failed
&&&& FAILED TensorRT.trtexec [TensorRT v8201] # trtexec --onnx=birds.onnx
"""
NO_KERNEL = "[E] Error Code 10: Internal Error (Could not find any implementation for node {ForeignNode[a...b]}.)\n"
TEGRASTATS = "RAM {}/3964MB (lfb 4x2MB) SWAP 12/1982MB (cached 0MB) IRAM 251/252kB CPU@{}C PMIC@100C GPU@-256C\n"


def names(points):
    return [point.name for point in points]


def root(text):
    return explain_log(text).causes[0]


def run(capsys, *words):
    code = dispatch("trtfit", COMMANDS, ["explain"] + [str(word) for word in words])
    out, err = capsys.readouterr()
    return code, out, err


def test_cause_comes_first_and_the_command_last():
    explanation = explain_log(TOP_K)
    assert names(explanation.causes) == ["computed-operand:top-k"]
    assert names(explanation.consequences) == ["parse-failed", "build-failed"]
    assert names(explanation.harmless) == ["int64-weights"]
    lines = explanation.render().splitlines()
    assert lines[0].startswith("Root cause") and "8.6 (JetPack 6.0)" in lines[0]
    assert lines[1].startswith("    line 5: [8] Assertion")
    assert lines[-2:] == ["    trtfit convert birds.onnx -o BUNDLE --target trt-8.2", "    trtfit build BUNDLE"]


@pytest.mark.parametrize(
    "paste",
    [
        lambda text: text.replace('"', "\u201d").replace("--", "\u2013").replace("'", "\u2019"),
        lambda text: text.replace("only", "\x1b[1;31monly\x1b[0m").replace("input K", "^[[31minput^[[0m K"),
        lambda text: text.replace("\n", "\r\n\r\n"),
        lambda text: "".join("> 2024-01-02T03:04:05.678Z " + line for line in text.splitlines(True)),
        lambda text: text.replace("\n", " "),
        lambda text: textwrap.fill(text, 37),
        lambda text: "\n".join(text[start : start + 23] for start in range(0, len(text), 23)),
        lambda text: text.replace("&", "&amp;").replace('"', "&quot;").replace("_", "\\_").replace(" ", "\xa0"),
        lambda text: text.upper(),
        lambda text: "\u65e5\u5fd7" * 5000 + text,
    ],
)
def test_pasting_changes_nothing(paste):
    assert names(explain_log(paste(TOP_K)).causes) == ["computed-operand:top-k"]


@pytest.mark.parametrize("message", [each for each in MESSAGES if not each.harmless], ids=lambda each: each.key)
def test_every_message_that_check_quotes_is_explained(message):
    expected = "unknown-operator:Mod" if "<op>" in message.text else message.rule + ":" + message.key
    assert names(explain_log("[E] [TRT] " + message.quote((8, 2), "Mod")).causes) == [expected]


@pytest.mark.parametrize("sign", diagnosis.SIGNS, ids=lambda each: each.name)
def test_no_phrase_is_taken_for_another_cause(sign):
    for phrase in sign.phrases:
        causes = names(explain_log(phrase.replace(NUMBER, "12").replace(GAP, "x") + " ".join(sign.given)).causes)
        assert causes == ([sign.name] if sign.role in (Role.CAUSE, Role.SYMPTOM) else [])


@pytest.mark.parametrize(
    "text, name, words",
    [
        ("In node 3 (importPad): UNSUPPORTED_NODE: Assertion failed: inputs.at(1).is_weights()", "pads", "Pad"),
        ("In function importTopK:\n12:00:01 [8] Assertion failed: inputs.at(1).is_weights()", "top-k", "TopK"),
        ("only support round_prefer_floor nearest mode in tf_half_pixel_for_nn!", "tf-nearest", "shift"),
        ("getPluginCreator could not find plugin ScatterND version 1", "unknown-operator:ScatterND", "8.2"),
        ("No importer registered for op: LayerNormalization", "unknown-operator:LayerNormalization", "8.6"),
        ('While parsing node number 9 [NonZero -> "x"]:\nPlugin not found, are the plugin name, version, and '
         "namespace correct?", "unknown-operator:NonZero", "8.5"),
        ("getPluginCreator could not find plugin: EfficientNMS_TRT version: 1\nCannot deserialize plugin",
         "plugins-not-registered:EfficientNMS_TRT", "init_libnvinfer_plugins"),
        ("No importer registered for op: EfficientNMS_TRT.\ncould not find plugin EfficientNMS_TRT version 1",
         "plugin-absent:EfficientNMS_TRT", "8.0"),
        ("getPluginCreator could not find plugin: YoloLayer_TRT version: 1", "third-party-plugin:YoloLayer_TRT",
         "third-party"),
        ("Skipping tactic 0 due to insuficient memory on requested size of 52428801 detected\n" + NO_KERNEL,
         "workspace-too-small", "51 MiB"),
        (NO_KERNEL, "no-implementation", "does not say"),
        ("Requested amount of GPU memory (9 bytes) could not be allocated\nTry increasing the workspace size\n"
         + NO_KERNEL, "out-of-gpu-memory", "worse"),
        ("Assertion upperBound != 0 failed. Unknown embedded device detected. Please update the table with the entry: "
         "{{1794, 6, 16}, 12653},)", "unknown-module", "It is a Xavier NX 16 GB"),
        ("Unknown embedded device detected. Please update the table with the entry: {{2055, 16, 32}, 24498},)",
         "unknown-module", "builds on it.\n"),
        ("Error Code 3: API Usage Error (condition: batchSize > 0 && batchSize <= mEngine.getMaxBatchSize(). Note: "
         "Batch size was: 32, but engine max batch size was: 1", "batch-too-large", "--batch 1:32:32"),
        ("condition: profileMaxDims.d[i] >= dimensions.d[i]", "outside-profile", "larger batch"),
        ("Static dimension mismatch while setting input shape for images.", "outside-profile", "--batch"),
        ("[E] [TRT] r: reshaping failed for tensor: x\n[E] [TRT] shapeMachine.cpp (160) - Shape Error in "
         "executeReshape: reshape would change volume\n[E] [TRT] Instruction: RESHAPE{2 4} {1 4}", "reshape-volume",
         "baked"),
        ("reshape would change volume 600 to 200", "reshape-volume", "factor of 3."),
        ("reshape would change volume 600 to 250", "reshape-volume", "as a constant.\n"),
        ("[TensorRT] ERROR: [TRT]/src/onnx2trt_utils.cpp:1312: Failed to open file: \nIn node -1 (parseGraph): "
         "UNSUPPORTED_NODE: Assertion failed: convertOnnxWeights(initializer, &weights, ctx)", "external-weights",
         "beside the model"),
        ("[E] 1: [convolutionRunner.cpp::execute::213] Error Code 1: Cask (Cask convolution execution)",
         "cuda-context", "thread"),
        ("[E] CuTensor (Internal cuTensor permutate execute failed)\n[E] condition: bindings[x] != nullptr",
         "binding-missing", "buffer"),
        ("[E] Layer 'a' is not supported on DLA but GPU fallback is not enabled.\n[E] DLA validation failed",
         "dla-layer", "--allowGPUFallback"),
        ('Assertion failed: shiftIsAllZeros(zeroPoint) && "TRT only supports symmetric quantization', "zero-point",
         "FLOAT model"),
        ("[E] Error[3]: b_DequantizeLinear: only activation types allowed as input to this layer.", "int32-bias",
         "INT32"),
        ("Serialization assertion plan->header.magicTag == rt::kPLAN_MAGIC_TAG failed.", "engine-magic", "prefix"),
        ("Cannot deserialize plugin since corresponding IPluginCreator not found in Plugin Registry",
         "plugin-not-loaded", "init_libnvinfer_plugins"),
        ('op_type: "GridSample"\nPlugin not found, are the plugin name, version, and namespace correct?',
         "unknown-operator:GridSample", "8.5"),
        ("Building an engine\nKilled\n", "killed", "memory"),
        ("go.sh: line 3:  812 Killed                  python3 build.py", "killed", "memory"),
        ("I tensorflow/compiler/tf2tensorrt/convert/convert_graph.cc:1] 6 segments\nKilled", "killed", "TF-TRT"),
        ("[ 99.1] Out of memory: Killed process 7 (trtexec) total-vm:9kB, anon-rss:2097152kB", "oom-killer",
         "trtexec, which held 2048 MB"),
        (TEGRASTATS.format(900, 40) + TEGRASTATS.format(3900, 41), "memory-full", "from 900 to 3900 of 3964"),
        (TEGRASTATS.format(900, 97.5), "overheating", "97"),
        ("Version tag does not match. Note: Current Version: 232, Serialized Engine Version: 205\n"
         "AttributeError: 'NoneType' object has no attribute 'create_execution_context'", "engine-version",
         "the engine has format 205 (TensorRT 8.2)"),
        ("generated on an incompatible device, expecting compute 7.2 got compute 5.3", "engine-gpu",
         "This machine has compute capability 7.2; the engine is for 5.3"),
        ("Cannot find binding of given name: data\nfailed to find requested input layer data in network",
         "detectnet-blobs", "--for jetson-inference"),
        ("Deserialize engine failed because file path: a.engine open error\nCould not find output coverage layer\n"
         "Failed to parse bboxes", "deepstream-parser", "--for deepstream"),
        ("undefined reference to `pthread_create'\n/bin/sh: 1: python: not found", "no-python", "no need to rebuild"),
        ("Protobuf compiler not found\nERROR: Failed building wheel for onnx", "no-protoc", "protobuf-compiler"),
        ("&&&& RUNNING TensorRT.trtexec # trtexec --maxShapes=in:4x3x9x9 --workspace=3000\n[I] Format: ONNX",
         "still-building", "a batch of up to 4, a workspace of 3000 MB"),
        ("[W] Skipping tactic 0x0 due to exception [verify_output_type] Mismatched type for tensor "
         "(Unnamed Layer_ 308) [Constant]_output', f32 vs. expected type:f16.\n"
         "[E] 10: Could not find any implementation for node {ForeignNode[a...b]}.",
         "mixed-precision", "--precision fp32"),
    ],
)  # fmt: skip
def test_root_causes(text, name, words):
    explanation = explain_log(text)
    assert len(explanation.causes) == 1 and explanation.causes[0].name.endswith(name)
    assert words in explanation.render() and not explanation.unknown


@pytest.mark.parametrize(
    "text",
    [
        "[W] Your ONNX model has been generated with INT64 weights",
        "[I] No importer registered for op: BatchedNMS_TRT.\n[I] Successfully created plugin: BatchedNMS_TRT",
        "&&&& RUNNING TensorRT.trtexec\n[E] Error Code 2: OutOfMemory\n&&&& PASSED TensorRT.trtexec",
        "W dso_loader.cc:64] Could not load dynamic library 'libcudart.so'; dlerror: cannot open shared object file",
        TEGRASTATS.format(2000, 45),
        "[W] [TRT] Unknown embedded device detected. Using 9MiB as the allocation cap for memory on embedded devices.",
        "[W] [TRT] Default DLA is enabled but layer a is not supported on DLA, falling back to GPU.",
        "I think that my board was killed\nThe picture is smaller than kernel size\nKilled by kindness",
    ],
)
def test_no_cause_is_invented(text):
    explanation = explain_log(text)
    assert not explanation.known and explanation.unknown_error is None


@pytest.mark.parametrize(
    "text", ["[E] Failed to open file: labels.txt", "[E] Relu_3: only activation types allowed as input to this layer."]
)
def test_the_same_words_from_elsewhere_are_unknown(text):
    explanation = explain_log(text)
    assert not explanation.known and explanation.unknown_error.text == text


def test_a_pass_does_not_hide_a_later_failure():
    assert root("&&&& RUNNING TensorRT.trtexec\n&&&& PASSED TensorRT.trtexec\n" + TOP_K).quote.number == 7


def test_unknown_log_gives_its_first_real_error():
    log = TOP_K.replace("(inputs.at(1).is_weights())", "moon").replace("supports input K", "runs at night")
    explanation = explain_log(log)
    assert not explanation.known and explanation.unknown_error.number == 5
    assert explanation.render().startswith("Unknown")


def test_unknown_error_before_a_symptom_is_shown():
    assert "line 1: [E] flux leak" in explain_log("[E] flux leak\n" + NO_KERNEL).render()


def test_a_models_name_stays_one_word_in_the_command():
    text = "Input filename:   '$(touch x) {0}.onnx'\nAttribute not found: axes"
    assert "trtfit convert '$(touch x) {0}.onnx' -o BUNDLE --target trt-7.1" in explain_log(text).render()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_standard_input(encoding, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TOP_K.encode(encoding))))
    assert run(capsys) == (0, explain_log(TOP_K).render() + "\n", "")


def test_long_log_keeps_both_ends(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(command, "MB", 1024)
    start, rest = TOP_K.split("\n", 1)
    log = tmp_path / "long.log"
    log.write_text(start + "\n[V] timing" * 9000 + "\n" + rest)
    code, out, err = run(capsys, log)
    assert code == 0 and "TopK" in out and "birds.onnx" in out and "left out" in err
    log.write_text("x" * 1100 * 1024)
    assert run(capsys, log)[0] == 2


@pytest.mark.parametrize("content", [b"", b" \n", bytes(500), bytes(range(256)), gzip.compress(TOP_K.encode()), None])
def test_what_is_no_log_is_refused(content, tmp_path, capsys):
    path = tmp_path / "a file"
    if content is not None:
        path.write_bytes(content)
    code, out, err = run(capsys, path)
    assert (code, out) == (2, "") and "a file" in err


NEW_ENGINE = b"ftrt" + bytes(20) + bytes([10, 3, 0, 26]) + bytes(99)
METADATA = json.dumps({"names": {"0": "ptrt"}}).encode()


@pytest.mark.parametrize(
    "content, words",
    [
        (NEW_ENGINE, ["TensorRT 10.3.0.26 made it", "no foreign prefix"]),
        (b"ptrt" + struct.pack("<II", 0, 205) + bytes(99), ["TensorRT 8.2 made it"]),
        (b"ptrt" + struct.pack("<II", 0, 7) + bytes(99), ["does not tell"]),
        (NEW_ENGINE[:12], ["cut off"]),
        (struct.pack("<I", len(METADATA)) + METADATA + NEW_ENGINE, ["10.3.0.26", "ultralytics", "tail -c +29 "]),
        (b"wrapper" + NEW_ENGINE, ["10.3.0.26", "prefix of 7 bytes"]),
    ],
)
def test_engine_files(content, words, tmp_path, capsys):
    path = tmp_path / "model.bin"
    path.write_bytes(content)
    code, out, _ = run(capsys, path)
    assert code == 0 and all(word in out for word in words)


@pytest.mark.parametrize(
    "log, cause",
    [
        ("oss_build", "no-python"),
        ("pip_onnx", "no-protoc"),
        ("reshape_wildcard", "reshape-form:wildcard"),
        ("resize_scales", "computed-operand:resize-scales"),
        ("squeeze_axes", "squeeze-axes:axes"),
        ("tegrastats_memory_climbs", "memory-full"),
        ("tftrt_killed", "killed"),
        ("tftrt_no_implementation", "out-of-gpu-memory"),
        ("topk_k", "computed-operand:top-k"),
        ("trtexec_silent", "still-building"),
        ("uint8", "uint8:uint8"),
    ],
)
def test_users_logs(shared, log, cause):
    explanation = explain_log((shared / "logs" / (log + ".log")).read_text(encoding="utf-8"))
    assert names(explanation.causes) == [cause] and explanation.unknown_error is None


@pytest.mark.parametrize(
    "log, cause",
    [
        ("activation_types", "int32-bias"),
        ("cask_error", "cuda-context"),
        ("dla_layer", "dla-layer"),
        ("max_batch_size", "batch-too-large"),
        ("reshape_volume", "reshape-volume"),
        ("weights_file_missing", "external-weights"),
        ("xavier_nx_16gb", "unknown-module"),
        ("zero_point", "zero-point"),
    ],
)
def test_public_reports(shared, log, cause):
    folder = shared / "reports"
    explanation = explain_log((folder / (log + ".log")).read_text(encoding="utf-8"))
    assert len(explanation.causes) == 1 and explanation.causes[0].name.endswith(cause) and not explanation.unknown
    phrases = json.loads((folder / "expect.json").read_text(encoding="utf-8"))[log + ".log"]["any"]
    assert any(phrase in explanation.render().lower() for phrase in phrases)


def test_json(tmp_path, capsys):
    path = tmp_path / "build.log"
    path.write_text(TOP_K + "[E] flux leak\n")
    code, out, _ = run(capsys, path, "--json")
    answer = json.loads(out)
    assert (code, answer["kind"], answer["verdict"], answer["target"]) == (0, "log", "explained", "trt-8.2")
    lines = [[point["lines"] for point in answer[kind]] for kind in ("causes", "unknown", "consequences", "harmless")]
    assert lines == [[[4, 5]], [[9]], [[3, 6], [7, 8]], [[2]]]
    assert answer["unknown"][0]["text"] == "[E] flux leak"
    assert answer["next"][0]["commands"][0] == "trtfit convert birds.onnx -o BUNDLE --target trt-8.2"

    path.write_bytes(b"wrapper" + NEW_ENGINE)
    answer = json.loads(run(capsys, path, "--json")[1])
    assert (answer["kind"], answer["prefix_bytes"]) == ("engine", 7)
