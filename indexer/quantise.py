"""Make the INT8 graph that a CPU serves."""

import logging
from pathlib import Path

import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic


def quantise(source: Path, target: Path) -> bool:
    """Quantise the weights of every matrix product, per output channel. False if it has none."""
    # It advises, on the root logger, a clean-up pass that the exporter has already made.
    logging.disable(logging.WARNING)
    try:
        quantize_dynamic(
            source,
            target,
            op_types_to_quantize=["MatMul", "Gemm"],
            weight_type=QuantType.QInt8,
            per_channel=True,
            # 7-bit weights: on processors without VNNI, 8-bit products overflow a 16-bit sum.
            reduce_range=True,
        )
    finally:
        logging.disable(logging.NOTSET)
    return any(node.op_type == "MatMulInteger" for node in onnx.load(target).graph.node)
