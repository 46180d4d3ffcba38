"""The exact files that the models are loaded from. Other content would give incompatible vectors."""

from typing import NamedTuple

WEIGHTS_FILENAME = "model.safetensors"


class PinnedCheckpoint(NamedTuple):
    # The Hugging Face commit, so that downloads still succeed after the publisher updates `main`.
    revision: str
    sha256_by_filename: dict[str, str]


PINNED_CHECKPOINTS = {
    "timm/vit_small_patch14_dinov2.lvd142m": PinnedCheckpoint(
        "4610ca143709d58a633b6397a74412c2c3842454",
        {WEIGHTS_FILENAME: "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081"},
    ),
    "timm/mobilenetv3_large_100.ra_in1k": PinnedCheckpoint(
        "96f46a1c52932f27492dff66c72378eb99b443a7",
        {WEIGHTS_FILENAME: "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85"},
    ),
    "timm/inception_resnet_v2.tf_in1k": PinnedCheckpoint(
        "836b07d7d599da247de92f148c7a07fda18afced",
        {WEIGHTS_FILENAME: "dbea26b13a5fc8351919fed6a94222c0577ce324b2765fd081a798f837ca9d72"},
    ),
    "timm/inception_v3.tv_in1k": PinnedCheckpoint(
        "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
        {WEIGHTS_FILENAME: "9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb"},
    ),
    "google/siglip2-base-patch16-224": PinnedCheckpoint(
        "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        {
            "config.json": "fe8b5fe6d5734360678fd71c11c21e1ea3364bd8598d34295d9206335973ffd7",
            "tokenizer.json": "cb9140fae3ac5122c972d37adf83e1248471a38147ad76f8215c8872c6fd8322",
            WEIGHTS_FILENAME: "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
        },
    ),
}


class ModelFile(NamedTuple):
    checkpoint: str
    filename: str = WEIGHTS_FILENAME

    @property
    def revision(self) -> str:
        return PINNED_CHECKPOINTS[self.checkpoint].revision

    @property
    def sha256(self) -> str:
        return PINNED_CHECKPOINTS[self.checkpoint].sha256_by_filename[self.filename]
