"""Whole jobs that cast, normalise and lay out while they pad.

DALI and transformers take part if they are installed.
"""

from functools import lru_cache

import numpy as np
import pytest

import padengine as pe
from contenders import CORES
from model_inputs import CROPS, FRAMES, MEAN, RIVALS, SIDE, STD, random_frames

pytestmark = pytest.mark.usefixtures("on_machine_code")


@lru_cache(1)
def _job(name):
    ways = (FRAMES | CROPS)[name]()
    return ways, ways["NumPy"]().copy()


@pytest.mark.parametrize("library", ["padengine", *RIVALS])
@pytest.mark.parametrize("name", FRAMES | CROPS)
def test_job(measure, name, library):
    ways, want = _job(name)
    contender = (ways[library], np.asarray) if library in ways else None
    measure("frames" if name in FRAMES else "crops", name, library, contender, want)


def _dali(frames, is_half):
    dali = pytest.importorskip("nvidia.dali")

    @dali.pipeline_def(exec_async=False, exec_pipelined=False, prefetch_queue_depth=1)
    def pipeline():
        return dali.fn.crop_mirror_normalize(
            dali.fn.external_source(lambda: frames, layout="HWC", no_copy=True),
            crop=(SIDE, SIDE),
            crop_pos_x=0,
            crop_pos_y=0,
            out_of_bounds_policy="pad",
            mean=MEAN.ravel().tolist(),
            std=STD.ravel().tolist(),
            dtype=dali.types.FLOAT16 if is_half else dali.types.FLOAT,
        )

    built = pipeline(batch_size=len(frames), num_threads=CORES, device_id=None)
    built.build()
    return built.run, lambda outputs: np.stack([np.array(slot) for slot in outputs[0]])


@pytest.mark.parametrize("name", ["RGB", "from uint16", "to float16"])
def test_dali(measure, name):
    """It multiplies by the reciprocal of `std`, so its bits are not the formula's."""
    frames = random_frames(dtype=np.uint16 if name == "from uint16" else np.uint8)
    contender, want = _dali(frames, name == "to float16"), _job(name)[1]
    measure("frames", name, "DALI", contender, want, tolerance=4 * np.finfo(want.dtype).eps)


@pytest.mark.parametrize("library", ["padengine", "baseline"])
@pytest.mark.parametrize("name", ["torchvision", "pil"])
def test_detr_processor(measure, name, library):
    """The pixel values and the mask, bit for bit. The table is the processor's own, of a ramp."""
    if name == "torchvision":
        pytest.importorskip("torchvision")
    load = pytest.importorskip("transformers").AutoImageProcessor.from_pretrained
    processor, frames = load("facebook/detr-resnet-50", backend=name), random_frames()

    def theirs(images=frames):
        batch = processor(images, do_resize=False, return_tensors="pt")
        return batch["pixel_values"].numpy(), batch["pixel_mask"].numpy()

    ramp = np.broadcast_to(np.arange(256, dtype=np.uint8)[:, None], (8, 256, 3)).copy()
    table = theirs([ramp])[0][0, :, :1, None]

    def ours():
        batch, shapes = pe.numpy.pad_batch([f.transpose(2, 0, 1) for f in frames], table=table)
        return batch, pe.numpy.batch_mask(shapes[:, 1:], batch.shape[2:]).astype(np.int64)

    def joined(result):
        return np.concatenate([result[0], result[1][:, None]], 1)

    contender = ours if library == "padengine" else theirs, joined
    measure("processor", f"its `{name}` backend", library, contender, joined(theirs()))
