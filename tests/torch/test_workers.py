"""A DataLoader's workers: they reuse shared memory, and only what no process can reach."""

import ctypes
import errno
import gc
import mmap
import multiprocessing
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
from functools import partial
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import padengine as pe
from helpers import run_isolated, run_python
from padengine.torch import _workers, collate_fn

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="memory is reused on Linux alone")
KERNEL = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
SIDE = 200  # A batch of one such image has 160,000 bytes.
HOLDS = {
    "tensor": (lambda batch: batch, lambda held: held),
    "view": (lambda batch: batch[0, 3:], lambda held: held),
    "array": (lambda batch: batch.numpy()[0], torch.from_numpy),
    "capsule": (torch.to_dlpack, torch.from_dlpack),
    "storage": (torch.Tensor.untyped_storage, lambda held: torch.empty(0).set_(held)),
}


def images(count, is_ragged=False):
    return [np.full((SIDE - k % 7 * 9 * is_ragged, SIDE), k, "u1") for k in range(count)]


def segment_of(batch):
    return os.fstat(batch.untyped_storage()._get_shared_fd()).st_ino


def batch_alone(samples):
    return collate_fn(samples, dtype=torch.float32)[0]


def loader(count, is_ragged=False, **options):
    return DataLoader(images(count, is_ragged), num_workers=1, collate_fn=batch_alone, **options)


@pytest.fixture
def as_a_worker(monkeypatch):
    monkeypatch.setattr(_workers, "get_worker_info", SimpleNamespace)
    pe.empty_pool()
    yield lambda number, side=SIDE: batch_alone([np.full((side, SIDE), number, "u1")])
    pe.empty_pool()


def _every_hold_keeps_its_values(method, strategy):
    torch.multiprocessing.set_sharing_strategy(strategy)
    initialise = partial(_use_strategy, strategy)
    held, segments = [], []
    for number, batch in enumerate(
        loader(60, multiprocessing_context=method, worker_init_fn=initialise)
    ):
        assert (batch == number).all()
        segments += [segment_of(batch)] if strategy == "file_descriptor" else []
        if number % 4 == 0:
            hold, read = list(HOLDS.values())[number // 4 % len(HOLDS)]
            held.append((number, hold(batch), read))
    assert all((read(value) == number).all() for number, value, read in held)
    assert len(set(segments)) < 30


def _use_strategy(strategy, _):
    torch.multiprocessing.set_sharing_strategy(strategy)


@pytest.mark.parametrize(
    ("method", "strategy"),
    [*((m, "file_descriptor") for m in ("fork", "spawn", "forkserver")), ("fork", "file_system")],
)
def test_a_batch_that_is_held_in_any_way_is_never_written_again(method, strategy):
    run_isolated(_every_hold_keeps_its_values, method, strategy)


def _slow_pinning():
    """torch pins only for a card, so its thread runs here with a slow copy in place of pinning."""
    from torch.utils.data._utils import pin_memory

    def slowly(batch, device=None):
        first = batch.flatten()[0].item()
        subprocess.run(["sleep", "0.02"], check=True)
        return batch.clone() if (batch == first).all() else None

    pin_memory.pin_memory, torch.accelerator.is_available = slowly, lambda: True
    torch.accelerator.current_device_index = lambda: 0
    torch.accelerator.set_device_index = lambda index: None
    torch.accelerator.current_accelerator = lambda: torch.device("cpu")
    torch.cuda.is_available, torch.cuda.current_device = lambda: True, lambda: 0  # for torch 2.6
    torch.cuda.set_device = lambda index: None
    batches = list(loader(20, pin_memory=True, prefetch_factor=4))
    assert [batch.mean().item() for batch in batches] == [*range(20)]
    assert not any(batch.is_shared() for batch in batches)


def test_a_batch_is_not_written_while_it_is_pinned():
    run_isolated(_slow_pinning)


def _ragged_batches_share_a_few_segments():
    vars(os).pop("memfd_create", None)  # conda's Python has none.
    assert len({segment_of(batch) for batch in loader(50, is_ragged=True)}) <= 8


def test_batches_of_differing_sizes_reuse_memory():
    run_isolated(_ragged_batches_share_a_few_segments)


@pytest.mark.parametrize("advice", [_workers._COLLAPSE, -1], ids=["huge pages", "refused"])
def test_a_segment_grows_across_huge_pages_and_leaves_no_mapping(advice, as_a_worker, monkeypatch):
    def mappings():
        gc.collect()
        lines = Path("/proc/self/maps").read_text().splitlines()
        return {int(line.split("-")[0], 16) for line in lines if "memfd:padengine" in line}

    monkeypatch.setattr(_workers, "_COLLAPSE", advice)
    before, segments = mappings(), set()
    for number, side in enumerate([6000, 5243, 7865, 8900, 5242]):  # 2621.44 rows fill a page.
        batch = as_a_worker(number, side)
        assert (batch == number).all()
        segments.add(segment_of(batch))
        assert os.fstat(batch.untyped_storage()._get_shared_fd()).st_blocks * 512 >= batch.nbytes
        del batch
    assert len(segments) == 1 and any(at % 2**21 == 0 for at in mappings() - before)
    pe.empty_pool()
    assert mappings() == before


def huge_shared_bytes():
    gc.collect()
    text = Path("/proc/self/smaps_rollup").read_text()
    return 1024 * int(re.search(r"ShmemPmdMapped: *(\d+)", text)[1])


def test_a_segment_has_each_huge_page_that_the_kernel_grants(as_a_worker, monkeypatch):
    library, refusals = ctypes.CDLL(None, use_errno=True), []

    def advise(*arguments):
        if library.madvise(*arguments):
            refusals.append(ctypes.get_errno())

    spy = SimpleNamespace(madvise=advise, mmap=library.mmap, memfd_create=library.memfd_create)
    monkeypatch.setattr(_workers.ctypes, "CDLL", lambda *_, **__: spy)
    before, batch = huge_shared_bytes(), as_a_worker(1, 6000)
    # A bad request is EINVAL, but so is any request to a kernel that cannot do this at all.
    if refusals and (refusals != [errno.EINVAL] or not grants_huge_pages(library)):
        pytest.skip("the kernel gives no huge pages now")
    assert huge_shared_bytes() - before >= 2**22 and batch.all()


def grants_huge_pages(library):
    memory = np.frombuffer(mmap.mmap(-1, 2**22, mmap.MAP_PRIVATE), "u1")
    memory[:] = 1
    page = ctypes.c_void_p(memory.ctypes.data + -memory.ctypes.data % 2**21)
    setting = Path("/sys/kernel/mm/transparent_hugepage/shmem_enabled")
    is_granted = not library.madvise(page, ctypes.c_size_t(2**21), _workers._COLLAPSE)
    return is_granted and "[deny]" not in setting.read_text()


def _with_little_room(limit, field, megabytes):
    import resource

    _workers.get_worker_info = SimpleNamespace
    torch.set_num_threads(1)
    samples = [np.full(40 * 2**20, 7, "u1")]
    collate_fn([samples[0][:9]])
    used = int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    resource.setrlimit(getattr(resource, limit), (used + megabytes * 2**20, -1))
    try:
        batch, _ = collate_fn(samples)
    except MemoryError:
        print("refused", *Path("/dev/shm").glob(f"torch_{os.getpid()}_*"))
    else:
        assert batch.min() == 7
        print(Path(f"/proc/self/fd/{batch.untyped_storage()._get_shared_fd()}").readlink())


@pytest.mark.parametrize(
    ("room", "outcome"),
    [
        (("RLIMIT_DATA", "VmData", 50), "/memfd:padengine"),
        (("RLIMIT_AS", "VmSize", 80), "/dev/shm/torch"),
        (("RLIMIT_AS", "VmSize", 10), "refused\n"),
    ],
)
def test_a_batch_fits_wherever_torchs_own_would(room, outcome):
    assert run_isolated(_with_little_room, *room).stdout.startswith(outcome)


def _hold_for_ever(queue, ready):
    _batch = queue.get()
    ready.set()
    signal.pause()


def _a_queue_and_a_killed_consumer():
    _workers.get_worker_info = SimpleNamespace
    context = multiprocessing.get_context("fork")
    queue, ready = context.SimpleQueue(), context.Event()
    consumer = context.Process(target=_hold_for_ever, args=(queue, ready))
    consumer.start()
    os.kill(consumer.pid, signal.SIGSTOP)
    batch = batch_alone(images(1))
    segment = segment_of(batch)
    queue.put(batch)
    del batch
    other = batch_alone(images(1))
    assert segment_of(other) != segment  # It is in the queue.
    os.kill(consumer.pid, signal.SIGCONT)
    assert ready.wait(60)
    third = batch_alone(images(1))
    assert segment_of(third) != segment
    consumer.kill()
    consumer.join()
    assert segment_of(batch_alone(images(1))) == segment


def test_a_batch_is_safe_in_a_queue_and_comes_back_from_a_killed_consumer():
    run_isolated(_a_queue_and_a_killed_consumer)


def test_what_waits_idle_is_bounded(as_a_worker):
    def descriptors():
        gc.collect()
        return len(list(Path("/proc/self/fd").iterdir()))

    before, limit = descriptors(), pe.set_pool_limit(2**22)
    try:
        held = [as_a_worker(number) for number in range(100)]
        assert [batch.mean().item() for batch in held] == [*range(100)]
        held.clear()
        assert 0 < pe.memory().pooled_bytes <= 2**22 and descriptors() <= before + 64
    finally:
        pe.set_pool_limit(limit)
    pe.empty_pool()
    assert descriptors() == before


def _a_batch_that_moves_to_other_memory():
    _workers.get_worker_info = SimpleNamespace
    held, segments = [], set()

    def sent(batch):
        return bytes(ForkingPickler.dumps(batch))

    def from_the_worker(number):  # Other processes have a cache of their own.
        with mock.patch.object(torch.multiprocessing.reductions, "shared_cache", {}):
            batch = ForkingPickler.loads(sent(batch_alone([np.full((SIDE, SIDE), number, "u1")])))
            return sent(batch)  # The consumer sends it on.

    for number in range(6):
        torch.multiprocessing.set_sharing_strategy("file_descriptor")
        batch = ForkingPickler.loads(from_the_worker(number))
        assert ForkingPickler.loads(sent(batch)).data_ptr() == batch.data_ptr()
        segments.add(segment_of(batch))
        torch.multiprocessing.set_sharing_strategy("file_system")
        held.append(batch.share_memory_())
    assert [batch.mean().item() for batch in held] == [*range(6)]
    assert len(segments) < 6


def test_a_consumer_with_another_strategy_never_gets_an_earlier_batch():
    run_isolated(_a_batch_that_moves_to_other_memory)


def _a_child_of_a_worker():
    _workers.get_worker_info = SimpleNamespace
    segment = segment_of(batch_alone(images(1)))
    if not (child := os.fork()):
        os._exit(segment_of(batch_alone(images(1))) == segment)
    assert os.waitpid(child, 0)[1] == 0 and segment_of(batch_alone(images(1))) == segment


def test_a_workers_child_has_segments_of_its_own():
    run_isolated(_a_child_of_a_worker)


def test_locks_that_have_no_effect_are_not_trusted(as_a_worker, monkeypatch):
    monkeypatch.setattr(_workers.fcntl, "flock", lambda *_: None)
    held = [as_a_worker(number) for number in range(4)]
    assert [batch.mean().item() for batch in held] == [*range(4)]


@pytest.mark.skipif(KERNEL < (5, 14), reason="an older kernel cannot be asked for the pages")
def test_pages_that_torch_did_not_reserve_are_an_error(monkeypatch, tmp_path):
    def without_pages(nbytes):
        with (tmp_path / "short").open("w+b") as file:
            file.truncate(nbytes)
            storage = _workers._mapped(file.fileno(), nbytes)
            file.truncate(0)
        return storage

    monkeypatch.setattr(torch.UntypedStorage, "_new_shared", without_pages)
    with pytest.raises(MemoryError, match="/dev/shm has no room"):
        _workers._new_shared(2**16)


def test_without_locks_each_batch_has_new_memory(as_a_worker, monkeypatch):
    def no_locks(*_):
        raise OSError("no locks here")

    monkeypatch.setattr(_workers.fcntl, "flock", no_locks)
    assert len({segment_of(as_a_worker(number)) for number in range(4)}) == 4
    assert as_a_worker(7).is_shared() and not pe.memory().pooled_bytes


def _in_a_small_shm(strategy):
    torch.multiprocessing.set_sharing_strategy(strategy)
    data = [np.ones((1500, 1000), "u1")] * 6  # 6 MB as a batch, in a /dev/shm of 4 MB
    batches = DataLoader(data, num_workers=1, collate_fn=batch_alone)
    if strategy == "file_descriptor":
        assert [batch.mean().item() for batch in batches] == [1] * 6
    else:
        with pytest.raises((RuntimeError, MemoryError), match="(?i)no space|no room"):
            list(batches)


@pytest.mark.parametrize("strategy", ["file_descriptor", "file_system"])
def test_a_full_shm_is_never_a_bus_error(strategy):
    script = 'mount -t tmpfs -o size=4m tmpfs /dev/shm && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], check=False).returncode:
        pytest.skip("this machine gives a process no /dev/shm of its own")
    run_isolated(_in_a_small_shm, strategy, prefix=prefix)


STAGES = """
import subprocess, torch, padengine as pe, padengine.torch
from padengine_cpu._stage import STAGE

def collate(samples):
    was_loaded = STAGE.launch is not None
    return was_loaded, pe.profile(lambda: pe.torch.collate_fn(samples)).kernels[0].stage

def epoch():
    return list(torch.utils.data.DataLoader([torch.ones(2)], num_workers=1, collate_fn=collate))
"""


def test_a_forked_worker_has_the_machine_code_from_its_start():
    pe.warm_up()
    code = "assert not STAGE.launch and epoch() == [(True, 'machine code')]"
    run_python(STAGES + code, env={"PADENGINE_BACKEND": "cpu"})


def test_with_an_empty_cache_a_worker_starts_the_compiler(tmp_path):
    code = f"""
from padengine_cpu._loading.code_source import CodeSource
def spawn(self, manner):
    open({str(tmp_path / "started")!r}, "a").write(manner)
    return subprocess.Popen(["true"])
CodeSource._spawn = spawn
assert epoch() == [(False, "slices")]
"""
    run_python(STAGES + code, env={"PADENGINE_BACKEND": "cpu", "NUMBA_CACHE_DIR": str(tmp_path)})
    assert (tmp_path / "started").read_text() == "background"
