"""The operators that each TensorRT's parser imports, and the plugins in its stock library."""

from typing import Dict, Tuple

from .jetson import Version

_OPERATORS_ADDED = {
    (7, 1): (
        "Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast Ceil Clip "
        "Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh DepthToSpace DequantizeLinear Div Dropout Elu "
        "Equal Erf Exp Expand Flatten Floor GRU Gather Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool Greater "
        "HardSigmoid Identity If ImageScaler InstanceNormalization LRN LSTM LeakyRelu Less Log LogSoftmax Loop MatMul "
        "Max MaxPool Mean Min Mul Neg Not Or PRelu Pad ParametricSoftplus Pow QuantizeLinear RNN RandomUniform "
        "RandomUniformLike Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean "
        "ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize ScaledTanh Scan Selu Shape Sigmoid Sin "
        "Sinh Size Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh ThresholdedRelu "
        "Tile TopK Transpose Unsqueeze Upsample Where"
    ),
    (8, 0): (
        "Celu CumSum EyeLike GatherElements GreaterOrEqual LessOrEqual LpNormalization LpPool NonMaxSuppression "
        "ReverseSequence"
    ),
    (8, 2): "Einsum GatherND IsNaN Round Scatter ScatterElements ScatterND Sign",
    (8, 4): "HardSwish Shrink Xor",
    (8, 5): ("GridSample MeanVarianceNormalization Mod NonZero OneHot RandomNormal RandomNormalLike RoiAlign Trilu"),
    (8, 6): "GroupNormalization IsInf LayerNormalization",
    (10, 0): "CastLike Gelu Hardmax Mish",
    (10, 3): "DeformConv",
    (10, 10): "BlackmanWindow HammingWindow HannWindow STFT",
    (10, 16): "Attention RMSNormalization RotaryEmbedding TensorScatter",
    (11, 0): "Swish",
}
_PLUGINS_ADDED = {
    (7, 1): (
        "BatchedNMS_TRT CoordConvAC CropAndResize DetectionLayer_TRT FlattenConcat_TRT GenerateDetection_TRT "
        "GridAnchor_TRT InstanceNormalization_TRT MultilevelCropAndResize_TRT MultilevelProposeROI_TRT NMS_TRT "
        "Normalize_TRT PriorBox_TRT Proposal ProposalLayer_TRT PyramidROIAlign_TRT RPROI_TRT Region_TRT Reorg_TRT "
        "ResizeNearest_TRT SpecialSlice_TRT"
    ),
    (7, 2): "BatchTilePlugin_TRT BatchedNMSDynamic_TRT GridAnchorRect_TRT LReLU_TRT Split",
    (8, 0): ("CropAndResizeDynamic EfficientNMS_ONNX_TRT EfficientNMS_TRT NMSDynamic_TRT ProposalDynamic ScatterND"),
    (8, 2): "EfficientNMS_TFTRT_TRT",
    (8, 4): (
        "DecodeBbox3DPlugin EfficientNMS_Explicit_TF_TRT EfficientNMS_Implicit_TF_TRT "
        "MultiscaleDeformableAttnPlugin_TRT PillarScatterPlugin VoxelGeneratorPlugin"
    ),
    (8, 5): "Clip_TRT GroupNorm LayerNorm ROIAlign_TRT SeqLen2Spatial SplitGeLU fMHA_V2 fMHCA",
    (8, 6): "ModulatedDeformConv2d",
    (10, 0): "ScatterElements",
    (11, 0): "TopkLastDim",
}
_PLUGINS_REMOVED = {
    (8, 4): "EfficientNMS_TFTRT_TRT",
    (8, 6): "GroupNorm LayerNorm SeqLen2Spatial SplitGeLU fMHA_V2 fMHCA",
    (11, 0): (
        "BatchTilePlugin_TRT BatchedNMSDynamic_TRT BatchedNMS_TRT Clip_TRT CoordConvAC CropAndResize "
        "EfficientNMS_ONNX_TRT LReLU_TRT NMSDynamic_TRT NMS_TRT Normalize_TRT Proposal ProposalDynamic "
        "SpecialSlice_TRT Split"
    ),
}


def _by_name(table: Dict[Tuple[int, int], str]) -> Dict[str, Version]:
    return {name: version for version, names in table.items() for name in names.split()}


OPERATOR_SINCE = _by_name(_OPERATORS_ADDED)
PLUGIN_SINCE = _by_name(_PLUGINS_ADDED)
PLUGIN_UNTIL = _by_name(_PLUGINS_REMOVED)


def is_plugin(op: str) -> bool:
    """Whether some TensorRT's stock library has a plugin of this name, which no importer takes first."""
    return op in PLUGIN_SINCE and op not in OPERATOR_SINCE
