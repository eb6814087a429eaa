"""DeepStream and jetson-inference, where a sound engine does not fit what they expect."""

from .findings import BUILD, CONVERT, Cure, Role, Sign

_DEEPSTREAM = Cure(
    "Convert for DeepStream, and use the nvinfer config that comes with the bundle.",
    (CONVERT + " --for deepstream",),
)
_JETSON_INFERENCE = Cure(
    "Convert for jetson-inference, and use the detectnet command that comes with the bundle.",
    (CONVERT + " --for jetson-inference", BUILD),
)

SIGNS = (
    Sign(
        "deepstream-parser",
        Role.CAUSE,
        (
            "Could not find output coverage layer",
            "Could not find coverage layer",
            "Could not find output bbox layer",
            "Detect-postprocessor failed to init resource because dlsym failed",
            "Could not open custom lib",
        ),
        "DeepStream has no box parser for this model: `parse-bbox-func-name` or `custom-lib-path` is missing or "
        "wrong, and the default parser reads only DetectNet grids.",
        _DEEPSTREAM,
    ),
    Sign(
        "deepstream-outputs",
        Role.SYMPTOM,
        ("Could not find output layer", "some layers missing or unsupported data types", "Failed to parse bboxes"),
        "The engine's outputs are not those that the nvinfer config or its box parser expects.",
        _DEEPSTREAM,
    ),
    Sign(
        "deepstream-input",
        Role.CAUSE,
        ("color format specified but network input channels is not",),
        "DeepStream expects channels first, and this model takes them last.",
        _DEEPSTREAM,
    ),
    Sign(
        "deepstream-classes",
        Role.SYMPTOM,
        ("Num classes mismatch",),
        "`num-detected-classes` in the nvinfer config is not the model's class count.",
        _DEEPSTREAM,
    ),
    Sign(
        "deepstream-no-engine",
        Role.HARMLESS,
        ("Deserialize engine failed because file path", "failed, try rebuild", "deserializeEngineAndBackend"),
        "DeepStream found no usable engine and builds one. If that happens at every start, `model-engine-file` is "
        "not the name that it saves the engine under.",
    ),
    Sign(
        "deepstream-no-model",
        Role.CAUSE,
        ("failed to build network since there is no model file matched",),
        "The nvinfer config names no model that DeepStream can build from.",
        _DEEPSTREAM,
    ),
    Sign(
        "detectnet-blobs",
        Role.CAUSE,
        ("failed to find requested input layer", "failed to find requested output layer"),
        "jetson-inference looks for a tensor that the model does not have. `--input-blob`, `--output-cvg` and "
        "`--output-bbox` must name the input, the scores and the boxes.",
        _JETSON_INFERENCE,
    ),
    Sign(
        "detectnet-labels",
        Role.CAUSE,
        ("didn't load expected number of class descriptions", "detected object has invalid classID"),
        "The labels do not fit the model's classes. jetson-inference wants one a line, with BACKGROUND first.",
        _JETSON_INFERENCE,
    ),
    Sign(
        "binding-name",
        Role.SYMPTOM,
        ("Cannot find binding of given name",),
        "The application asks for a tensor name that the engine does not have.",
        Cure("Use the model's own names, or convert it for the application with `--for`."),
    ),
)
