"""Turn a float32 graph into a faster one: INT8 for a CPU, float16 for a GPU."""

import logging
import warnings
from pathlib import Path

import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.float16 import DEFAULT_OP_BLOCK_LIST, convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

# Pooling and normalising square or cube their inputs, which float16 has no room for.
_KEPT_IN_FLOAT32 = [
    "BatchNormalization",
    "Clip",
    "Div",
    "Expand",
    "Pow",
    "ReduceL2",
    "ReduceMean",
    "Resize",
]


def to_int8(source: Path, target: Path) -> bool:
    """Quantise the weights of every matrix product, per output channel. False if it has none."""
    # It advises, on the root logger, a clean-up pass that the exporter has already made.
    logging.disable(logging.WARNING)
    try:
        quantize_dynamic(
            source,
            target,
            op_types_to_quantize=["MatMul", "Gemm", "Attention"],
            weight_type=QuantType.QInt8,
            per_channel=True,
            # 7-bit weights: on processors without VNNI, 8-bit products overflow a 16-bit sum.
            reduce_range=True,
        )
    finally:
        logging.disable(logging.NOTSET)
    model = onnx.load(target)
    _save(model, "int8", target)
    return any(node.op_type == "MatMulInteger" for node in model.graph.node)


def to_float16(source: Path, target: Path) -> bool:
    """Its input and output keep their types."""
    with warnings.catch_warnings(action="ignore"):  # of weights so small that they round to zero
        model = convert_float_to_float16(
            onnx.load(source),
            keep_io_types=True,
            op_block_list=[*DEFAULT_OP_BLOCK_LIST, *_KEPT_IN_FLOAT32],
        )
    # It casts to float16 and back even between two operators that it keeps in float32.
    tidier = OnnxModel(model)
    tidier.remove_cascaded_cast_nodes()
    tidier.topological_sort()
    _save(model, "float16", target)
    return True


def _save(model: onnx.ModelProto, precision: str, path: Path) -> None:
    onnx.helper.set_model_props(model, {"precision": precision})
    onnx.save(model, path)
