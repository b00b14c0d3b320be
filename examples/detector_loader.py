"""A detector's DataLoader: letterboxed frames, boxes that follow the pad, and an (N, H, W) mask.

    python examples/detector_loader.py [facebook/detr-resnet-50]

Given a model's name, it also runs that, with Hugging Face's transformers; this one needs timm too.
scikit-image ships the photographs; examples/model_input.py credits them. The boxes are
model-labelled.
"""

import sys

import cv2
import numpy as np
import torch
from skimage import data
from torch.utils.data import DataLoader

from padengine.numpy import batch_offsets
from padengine.torch import collate_fn

SIDE = 640
MEAN = np.float32([123.675, 116.28, 103.53]).reshape(3, 1, 1)
STD = np.float32([58.395, 57.12, 57.375]).reshape(3, 1, 1)
IMAGE = {
    "size": {1: SIDE, 2: SIDE},
    "align": "center",
    "mean": MEAN,
    "std": STD,
    "value": (114 - MEAN) / STD,  # The fill is not normalised.
    "mask": "pixel_mask",
    "mask_axes": (1, 2),
}


class Photographs(torch.utils.data.Dataset):
    """Each is resized so that its longer side is `SIDE`. A box is (left, top, right, bottom)."""

    LABELLED = (
        (data.astronaut, [[20, 15, 365, 512]]),
        (data.coffee, [[170, 15, 410, 305], [325, 65, 425, 330]]),
        (data.chelsea, [[0, 0, 400, 300]]),
        (data.rocket, []),
    )

    def __len__(self):
        return len(self.LABELLED)

    def __getitem__(self, index):
        load, boxes = self.LABELLED[index]
        scale = SIDE / max((frame := load()).shape[:2])
        frame = cv2.resize(frame, None, fx=scale, fy=scale)
        boxes = torch.tensor(boxes).reshape(-1, 4) * scale
        return {"pixel_values": frame.transpose(2, 0, 1), "boxes": boxes}


def collate(samples):
    batch = collate_fn(samples, fields={"pixel_values": IMAGE, "boxes": None})
    shapes = [sample["pixel_values"].shape[1:] for sample in samples]
    offsets = batch_offsets(shapes, (SIDE, SIDE), align="center").tolist()
    batch["boxes"] = [
        boxes + torch.tensor([left, top, left, top])
        for boxes, (top, left) in zip(batch["boxes"], offsets, strict=True)
    ]
    return batch


def main(model_name=None):
    if model_name:
        from transformers import AutoModelForObjectDetection

        model = AutoModelForObjectDetection.from_pretrained(model_name).requires_grad_(False)
    for batch in DataLoader(Photographs(), 2, num_workers=2, collate_fn=collate):
        labels = batch.pop("boxes")
        print({key: tuple(tensor.shape) for key, tensor in batch.items()})
        for mask, boxes in zip(batch["pixel_mask"], labels, strict=True):
            for left, top, right, bottom in boxes.round().int().tolist():
                assert mask[top:bottom, left:right].all()  # The box lies on the photograph.
        if model_name:
            scores, classes = model(**batch).logits.softmax(-1)[..., :-1].max(-1)
            for sure, own in zip(scores > 0.9, classes, strict=True):
                print([model.config.id2label[number] for number in own[sure].tolist()])


if __name__ == "__main__":
    main(*sys.argv[1:])
