"""What a user would otherwise deploy: the SPRED paper's network behind a plain FastAPI endpoint.

ResNet-50 with last stride 1 at 256 x 128, in PyTorch float32, and NumPy search over 2,048 values.
Weights and gallery vectors are random: only time is measured, and neither changes it.
"""

import argparse

import numpy as np
import torch
import uvicorn
from fastapi import FastAPI, UploadFile
from PIL import Image
from torchvision.models import resnet50
from torchvision.transforms import v2


def create_app(gallery_size: int) -> FastAPI:
    resnet = resnet50()
    resnet.layer4[0].conv2.stride = resnet.layer4[0].downsample[0].stride = (1, 1)
    trunk = torch.nn.Sequential(*list(resnet.children())[:-2]).eval()
    prepare = v2.Compose(
        [
            v2.Resize((256, 128), v2.InterpolationMode.BICUBIC),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    gallery = np.random.default_rng(0).random((gallery_size, 2048), np.float32)
    squares = np.square(gallery).sum(axis=1)
    app = FastAPI()

    @app.get("/readyz")
    def ready() -> None:
        """Answers once the model is loaded."""

    @app.post("/query")
    def query(image: UploadFile) -> dict[str, list[dict[str, float]]]:
        with torch.inference_mode():
            maps = trunk(prepare(Image.open(image.file).convert("RGB"))[None])
            feature = maps.clamp(min=1e-6).pow(3).mean(dim=(0, 2, 3)).pow(1 / 3).numpy()
        distance = squares - 2 * (gallery @ feature)
        nearest = sorted(np.argpartition(distance, 10)[:10], key=distance.__getitem__)
        return {"matches": [{"crop_id": int(n), "score": float(distance[n])} for n in nearest]}

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--crops", type=int, required=True)
    parser.add_argument("--port", type=int, required=True)
    arguments = parser.parse_args()
    uvicorn.run(create_app(arguments.crops), port=arguments.port, access_log=False)
