"""Where pretrained weights come from. Importing this loads no torch."""

import shutil
from pathlib import Path

import httpx2
from huggingface_hub import hf_hub_download

from spred_reid.common.errors import TrainingError

SOURCES = {
    "small": "timm/vit_small_patch14_dinov2.lvd142m",
    "base": "timm/vit_base_patch14_dinov2.lvd142m",
    "resnet50": "timm/resnet50.tv_in1k",
    "danet": "timm/mobilenetv3_small_100.lamb_in1k",
}


def locate(name: str, folder: str | None) -> Path:
    """The file of one of SOURCES. With a folder, the network is never touched."""
    if folder is not None:
        path = Path(folder, f"{name}.safetensors")
        if not path.is_file():
            raise TrainingError(
                f"{path} is missing. Run `spred-reid weights FOLDER {name}` on a machine with "
                "internet, and copy that folder's files here."
            )
        return path
    try:
        return Path(hf_hub_download(SOURCES[name], "model.safetensors"))
    except (OSError, httpx2.HTTPError) as error:  # The second is for a download cut short.
        raise TrainingError(
            f"Cannot get the pretrained weights {SOURCES[name]} from huggingface.co ({error}). "
            "Try again, or run `spred-reid weights FOLDER` elsewhere and set SPRED_WEIGHTS_DIR."
        ) from error


def download(name: str, folder: Path) -> Path:
    """Put a file where `locate` will look for it in this folder."""
    folder.mkdir(parents=True, exist_ok=True)
    return shutil.copyfile(locate(name, None), folder / f"{name}.safetensors")
