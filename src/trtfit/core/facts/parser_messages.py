"""What TensorRT's ONNX parser and builder say about a graph. `check` quotes these, and `explain` looks for them."""

from typing import NamedTuple, Optional, Tuple

from .jetson import Version


class Message(NamedTuple):
    key: str
    rule: str  # the name that `trtfit check` gives the cause
    cause: str
    text: str  # TensorRT's own words; <op> stands for an operator's name
    text_in_7: str = ""  # where TensorRT 7 has other words
    also: str = ""  # further spellings, separated by "|"
    fixed_in: Optional[Version] = None
    repaired: bool = True  # by `trtfit convert`, as a rule
    harmless: bool = False

    def quote(self, version: Version, op: str = "<op>") -> str:
        return (self.text_in_7 if self.text_in_7 and version < (8, 0) else self.text).replace("<op>", op)

    @property
    def phrases(self) -> Tuple[str, ...]:
        """Literal words by which a log shows it. A bare assertion comes with its function, from the line above."""
        own = self.text.split("<op>")[0].rstrip(".! ")
        return (own,) + tuple(self.also.split("|") if self.also else ())


def _assertion(op: str, condition: str) -> str:
    return "import{}: [8] Assertion failed: {}".format(op, condition)


def _computed(key: str, what: str, text: str, fixed_in: Optional[Version], bare: str = "", more: str = "") -> Message:
    """`bare` is the operator and the assertion of TensorRT 7, which gives no sentence."""
    words = bare.split(" ", 1)
    also = ([_assertion(*words)] if bare else []) + ([more] if more else [])
    cause = "the graph computes {}, and this TensorRT needs a constant there".format(what)
    old = "Assertion failed: " + words[1] if bare else ""
    return Message(key, "computed-operand", cause, text, old, "|".join(also), fixed_in)


# Where one entry's words hold another's, the more specific comes first.
# fmt: off
MESSAGES = (
    Message("uint8", "uint8", "the graph has a UINT8 tensor, most often its input picture",
            "Unsupported ONNX data type: UINT8 (2)", fixed_in=(8, 5)),
    Message("uint8-operand", "uint8", "an operator other than Cast reads a UINT8 tensor",
            "Found invalid input type of UINT8", also="Found unsupported input type of UINT8"),
    Message("double", "double", "the graph has a DOUBLE tensor", "Unsupported ONNX data type: DOUBLE (11)",
            also="Found unsupported datatype (11)", fixed_in=(8, 0)),
    Message("type", "unsupported-type", "the graph has a tensor of a type that TensorRT lacks",
            "Unsupported ONNX data type", also="Found unsupported datatype", repaired=False),
    Message("cast", "uint8", "a Cast leads to a type that this TensorRT lacks, most often UINT8",
            "Unsupported data type for the Cast operator!", "Unsupported cast!", "Unsupported cast!"),
    Message("int64", "int64", "INT64 is narrowed to INT32, which holds every shape and index",
            "Your ONNX model has been generated with INT64 weights", fixed_in=(10, 0), harmless=True),
    Message("int64-clamped", "int64", "an INT64 constant is clamped to INT32; most often it means 'to the end'",
            "One or more weights outside the range of INT32 was clamped", fixed_in=(10, 0), harmless=True),
    Message("axes", "squeeze-axes", "a Squeeze or Unsqueeze is in the form of opset 13, and TensorRT 7 reads opset 11",
            "Attribute not found: axes", fixed_in=(8, 0)),
    Message("squeeze-dynamic", "squeeze-axes", "a Squeeze without axes reads a tensor of dynamic shape",
            "Cannot infer squeeze dimensions from a dynamic shape!"),
    Message("allowzero", "reshape-form", "a Reshape of opset 14 or later leaves out allowzero",
            "Attribute not found: allowzero", fixed_in=(8, 5)),
    Message("wildcard", "reshape-form", "a Reshape has a -1 that TensorRT cannot solve, as sizes upstream are open",
            "-1 wildcard solution does not fit in int32_t"),
    Message("slice-starts", "slice-axes", "a Slice names no axes, and has fewer starts than its data has axes",
            "The shape of input starts misaligns with the shape of input axes.",
            "Assertion failed: starts.size() == axes.size()", "starts.size() == axes.size()"),
    Message("no-axes", "reduce-axes", "a reduction has an empty list of axes", "no dimensions to be reduced",
            fixed_in=(10, 0)),
    Message("constant", "constant-form", "a Constant is in a form of opset 12", "Attribute not found: value",
            fixed_in=(8, 0)),
    Message("transpose", "constant-form", "a Transpose reads a constant that this TensorRT cannot transpose",
            "Failed to transpose the input.", "Assertion failed: transposeWeights(weights, perm, &new_weights)",
            "transposeWeights(weights, perm, &new_weights", (8, 4)),
    Message("layer-name", "layer-name", "two layers get one name, most often the parts of a Split",
            "Repeated layer name", fixed_in=(7, 2)),
    _computed("resize-scales", "a Resize's scales", "Resize scales must be an initializer!", (8, 4)),
    _computed("upsample-scales", "an Upsample's scales", "The scales input must be an initializer.", (8, 4),
              "Upsample scales_input.is_weights()", "scales_input.is_weights()"),
    _computed("top-k", "a TopK's K", "This version of TensorRT only supports input K as an initializer.", (8, 6),
              "TopK inputs.at(1).is_weights()"),
    _computed("pads", "a Pad's sizes", "The input pads is required to be an initializer.", (8, 2),
              "Pad inputs.at(1).is_weights()"),
    _computed("pad-axes", "a Pad's axes", "TensorRT does not support dynamic axes for pad!", None),
    _computed("squeeze-axes", "a Squeeze's axes", "Squeeze axes input must be an initializer!", (10, 10),
              more="Unsqueeze axes input must an initializer"),
    _computed("unsqueeze-axes", "an Unsqueeze's axes",
              "Axes input for unsqueeze operation should be a constant tensor.", (10, 10)),
    _computed("split", "a Split's sizes", "Split input 'split', if specified, must be an initializer!", (8, 2)),
    _computed("reduce-axes", "a reduction's axes", "Axis input must be an initializer!", None),
    _computed("slice-axes", "a Slice's axes", "This version of TensorRT does not support dynamic axes.", (10, 0),
              "Slice axes.allValuesKnown()"),
    _computed("nms-limits", "a NonMaxSuppression's limit or thresholds",
              "The max_output_boxes_per_class input is required to be an initializer.", (8, 5),
              more="_threshold input is required to be an initializer"),
    Message("kernel-shape", "kernel-shape", "a convolution with a computed kernel does not state its kernel_shape",
            "The input tensor shape misaligns with the input kernel shape."),
    Message("bias", "computed-weights", "the graph computes a layer's weights, and this TensorRT needs constants",
            "The bias tensor is required to be an initializer for the Conv operator",
            "Assertion failed: inputs.at(2).is_weights()",
            _assertion("Conv", "inputs.at(2).is_weights()") + "|" + _assertion("Conv", "inputs.at(1).is_weights()"),
            (8, 4)),
    Message("clip", "clip-bounds", "the graph computes a Clip's bounds, and this TensorRT needs constants",
            "Clip min value must be an initializer!", also="Clip max value must be an initializer", fixed_in=(8, 2)),
    Message("range", "float-range", "a Range of floats has computed inputs, most often a grid made from a shape",
            "For range operator with dynamic inputs, this version of TensorRT only supports INT32!", fixed_in=(8, 4)),
    Message("float-shape", "shape-from-data", "a FLOAT input of the model decides a shape",
            "network input that is shape tensor must have type Int32", also="is a shape tensor and must have type Int",
            repaired=False),
    Message("if", "if-condition", "an If's condition is computed", "If condition must be a initializer!",
            fixed_in=(8, 0)),
    Message("if-names", "if-condition", "an If's branches give their outputs the same names",
            "TensorRT requires conditional subgraphs to have different output tensor names!", fixed_in=(8, 4)),
    Message("if-shapes", "if-condition", "an If's branches give different shapes",
            "IIfConditionalOutputLayer inputs must have the same shape"),
    Message("loop-shape", "loop", "a value carried through a Loop changes its shape",
            "IRecurrenceLayer inputs must have the same dimensions"),
    Message("cubic", "resize-mode", "a Resize is cubic",
            "This version of TensorRT does not support cubic interpolation!", fixed_in=(8, 5)),
    Message("nearest-mode", "resize-mode", "a nearest Resize rounds in another way than down",
            "This version of TensorRT only supports floor nearest_mode!", fixed_in=(8, 0)),
    Message("tf-nearest", "resize-mode", "a Resize is TensorFlow's nearest; changing its rounding would shift the map",
            "This version of TensorRT only support round_prefer_floor nearest mode in tf_half_pixel_for_nn!"),
    Message("coordinates", "resize-mode", "a Resize has a coordinate mode that this TensorRT lacks",
            "TensorRT only supports half_pixel, pytorch_half_pixel, tf_half_pixel_for_nn, asymmetric and "
            "align_corners transformation modes!",
            "This version of TensorRT only supports asymmetric, align_corners, half_pixel, and pytorch_half_pixel "
            "resize!",
            "only supports asymmetric, align_corners, half_pixel|Unsupported coordinate transformation mode"
            "|resizes when sizes are provided|resizes when scales are provided"),
    Message("resize-axes", "resize-mode", "a Resize interpolates along a leading axis",
            "only supports linear resizing on the outermost 3 dimensions", "Assertion failed: canUseLinearResize",
            "canUseLinearResize|only supports cubic resizing on the outermost 2"),
    Message("antialias", "resize-mode", "a Resize uses antialiasing", "Antialiasing is not supported currently."),
    Message("pad-value", "pad-form", "a Pad reflects, repeats the edge or fills with another value than 0",
            "This version of TensorRT only supports constant 0 padding!", fixed_in=(8, 2)),
    Message("pad-where", "pad-form", "a Pad works on axes that this TensorRT cannot pad, as in a channels-last graph",
            "TensorRT only supports 2D padding!",
            "This version of TensorRT only supports padding on the outer two dimensions!",
            "only supports padding on the outer two dimensions", (8, 2)),
    Message("pad-negative", "pad-form", "a Pad has a negative size, to crop", "Failed to convert padding!"),
    Message("top-k-limit", "top-k-form", "a TopK asks for more values than TensorRT gives",
            "K exceeds the maximum value allowed", also="k <= MAX_TOPK_K"),
    Message("top-k-axis", "top-k-form", "a TopK asks for more values than its axis has: export at the size you run",
            "is smaller than K", repaired=False),
    Message("int-top-k", "integer-math", "a TopK, ArgMax or ArgMin reads integers",
            "does not support INT32 input for the TopK operator.", also="does not support INT32 ArgMin/ArgMax",
            fixed_in=(8, 6)),
    Message("int-activation", "integer-math", "an activation or Clip reads integers",
            "TensorRT does not support activations on INT32 or BOOL inputs!"),
    Message("int-unary", "integer-math", "an operator for floats reads integers",
            "does not support the given operator with the given input data type.",
            "Assertion failed: validUnaryType", "validUnaryType"),
    Message("int-resize", "integer-math", "a Resize reads integers",
            "does not support INT32 or BOOL input for the Resize operator.", fixed_in=(8, 5)),
    Message("elementwise", "bool-data", "an elementwise operator reads a type that it does not take",
            "Elementwise layer does not support the given inputs and operator.",
            "Assertion failed: elementwiseCheck(inputs, binary_op)", "elementwiseCheck(inputs, binary_op)"),
    Message("bool-gather", "bool-data", "a Gather reads BOOL data",
            "does not support BOOL input type for the Gather operator.", fixed_in=(8, 5)),
    Message("bool-where", "bool-data", "a Where chooses between BOOL values",
            "requires input x and y to have the same data type. BOOL is unsupported.", fixed_in=(8, 5)),
    Message("gather-elements", "gather-by-element", "a GatherElements reads a tensor of dynamic shape",
            "does not support GatherElements on dynamic shapes!", fixed_in=(8, 2)),
    Message("scatter-reduction", "scatter", "a scatter has a reduction", "Attribute reduction is not supported."),
    Message("pool-indices", "pool-form", "a MaxPool also gives its indices",
            "TensorRT does not support the indices output in MaxPool!", repaired=False),
    Message("pool-dilation", "pool-form", "a pool is dilated", "does not support dilations other than 1.",
            repaired=False),
    Message("einsum", "operator-form", "an Einsum has an ellipsis", "Invalid character(s) in Einsum equation",
            fixed_in=(10, 13), repaired=False),
    Message("zero-point", "quantization-form", "the graph is quantised with a zero point other than 0",
            "only supports symmetric quantization", repaired=False),
    Message("quantization-axis", "quantization-form", "a quantiser with a single scale names an axis",
            "Quantization axis attribute is not valid with a single quantization scale", fixed_in=(8, 2)),
    Message("slope", "shape-mismatch", "a PRelu's slope does not broadcast: for C channels it should be [C,1,1]",
            "slope tensor must be unidirectional broadcastable to input tensor", repaired=False),
    Message("nms-rank", "nms-form", "a NonMaxSuppression's inputs do not have three axes",
            "The boxes tensor must be 3D", also="The scores tensor must be 3D", repaired=False),
    Message("plugin-shape", "plugin", "an old plugin gets a tensor of dynamic shape",
            "PluginV2Layer must be V2DynamicExt when there are runtime input dimensions."),
    Message("plugin-field", "plugin", "a node lacks an attribute that this TensorRT insists on",
            "Attribute not found:", fixed_in=(8, 0), repaired=False),
    Message("no-profile", "dynamic-shape", "an input has a dynamic shape, and the build names no sizes for it",
            "Network has dynamic or shape inputs, but no optimization profile has been defined."),
    Message("missing", "missing-operator", "the graph has an operator that this TensorRT lacks",
            "getPluginCreator could not find plugin <op> version 1",
            also="No importer registered for op|Plugin not found, are the plugin name"),
)
# fmt: on

BY_KEY = {message.key: message for message in MESSAGES}
