"""`python -m spred_reid.indexer.cuda_probe RUNTIME` runs a tiny computation on the GPU.

It has a process of its own because a broken driver can abort the process that calls it.
"""

import sys
from typing import Any

import numpy as np


def try_onnxruntime() -> None:
    """Run cuBLAS and one of the runtime's own kernels, which an old card may lack."""
    import onnx.parser

    from spred_reid.indexer.embedder import open_session

    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 20]>
        probe (float[2, 2] x) => (float[2, 2] y) { product = MatMul(x, x) y = Add(product, x) }
    """)
    session = open_session(model.SerializeToString(), on_gpu=True, threads=1)
    (result,) = session.run(None, {"x": np.ones((2, 2), np.float32)})
    np.testing.assert_allclose(result, 3)


def try_faiss() -> None:
    import faiss

    from spred_reid.indexer.indexes.shortlist import Flat

    build: Any = faiss
    if not build.get_num_gpus():
        sys.exit("It sees no GPU, or was built without CUDA.")
    vectors = np.eye(8, dtype=np.float16)
    _, rows = Flat.on_gpu(vectors).covering(vectors).nearest(vectors[3].astype(np.float32), 1)
    np.testing.assert_equal(rows[0], 3)


if __name__ == "__main__":
    {"onnxruntime": try_onnxruntime, "faiss": try_faiss}[sys.argv[1]]()
