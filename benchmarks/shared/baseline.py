"""What a user would otherwise deploy: the SPRED paper's network behind a plain FastAPI endpoint.

ResNet-50 with last stride 1 at 256 x 128, in PyTorch float32, and NumPy search over 2,048 values.
Weights and gallery vectors are random: only time is measured, and neither changes it.
"""

import argparse
from collections.abc import Sequence
from typing import IO

import numpy as np
import torch
import uvicorn
from fastapi import FastAPI, UploadFile
from PIL import Image
from torchvision.models import resnet50
from torchvision.transforms import v2


class Model:
    def __init__(self) -> None:
        resnet = resnet50()
        resnet.layer4[0].conv2.stride = resnet.layer4[0].downsample[0].stride = (1, 1)
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._trunk = torch.nn.Sequential(*list(resnet.children())[:-2]).eval().to(self._device)
        self._prepare = v2.Compose(
            [
                v2.Resize((256, 128), v2.InterpolationMode.BICUBIC),
                v2.ToImage(),
                v2.ToDtype(torch.float32, scale=True),
                v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
            ]
        )

    @torch.inference_mode()
    def embed(self, files: Sequence[IO[bytes]]) -> np.ndarray:
        images = torch.stack([self._prepare(Image.open(file).convert("RGB")) for file in files])
        maps = self._trunk(images.to(self._device))
        return maps.clamp(min=1e-6).pow(3).mean(dim=(2, 3)).pow(1 / 3).cpu().numpy()


class Gallery:
    def __init__(self, crops: int) -> None:
        self._features = np.random.default_rng(0).random((crops, 2048), np.float32)
        self._squares = np.einsum("ij,ij->i", self._features, self._features)

    def search(self, feature: np.ndarray, mask: np.ndarray | None = None) -> dict[int, float]:
        distance = self._squares - 2 * (self._features @ feature)
        if mask is not None:
            distance[~mask] = np.inf
        nearest = sorted(np.argpartition(distance, 10)[:10], key=distance.__getitem__)
        return {int(row): float(distance[row]) for row in nearest}


def create_app(crops: int) -> FastAPI:
    model, gallery, app = Model(), Gallery(crops), FastAPI()

    @app.get("/readyz")
    def ready() -> None:
        """Answers once the model is loaded."""

    @app.post("/query")
    def query(image: UploadFile) -> dict[int, float]:
        return gallery.search(model.embed([image.file])[0])

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--crops", type=int, required=True)
    parser.add_argument("--port", type=int, required=True)
    arguments = parser.parse_args()
    uvicorn.run(create_app(arguments.crops), port=arguments.port, access_log=False)
