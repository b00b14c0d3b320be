"""Turning a launch into commands. All of this runs on the driver's thread.

Bind group 0 holds a launch's uniforms and table. They lie in the `Arena`, one buffer that launches
share, unless the table is so large that it needs a buffer of its own. Each operand has a bind group
to itself, which is cached on its buffer. So a repeated launch creates no bind group, and none
outlives its memory.
"""

from typing import Any, NamedTuple

import wgpu

from padengine_shaders import source
from padengine_shaders.declarations import Records, in_wgsl
from padengine_shaders.launches import Arena, Launch
from padengine_shaders.records import LINE, declared, packed
from padengine_webgpu._driver_thread import adopted

GROUP = 128
_LINES = 960  # enough for the records of 65 axes, within any device's limit on uniforms
_UNIFORM_BYTES = 16384
_MOST_VIEWS = 64
_USAGE = wgpu.BufferUsage
_CONSTANTS_USAGE = _USAGE.UNIFORM | _USAGE.STORAGE | _USAGE.COPY_DST


class Shader(NamedTuple):
    """An entry point of the joined `files`. `writes` says which operands it declares writable."""

    files: tuple[str, ...]
    records: Records
    entry: str
    writes: tuple[bool, ...]
    constants: str = ""

    @property
    def code(self) -> str:
        """The whole WGSL module."""
        members = f"grid: Grid, header: {self.records.header.__name__}"
        uniforms = f"struct Uniforms {{ {members}, lines: array<vec4<u32>, {_LINES}> }}\n"
        declarations = in_wgsl(self.records) + declared("wgsl", "u32", Grid) + uniforms
        constants = f"const GROUP = {GROUP}u; {self.constants}\n"
        return declarations + constants + source("common.wgsl", *self.files)


class Grid(NamedTuple):
    """The invocations in a row of the dispatch."""

    width: int


class _Placed(NamedTuple):
    group: Any
    offsets: tuple[int, int]
    columns: int
    rows: int


class Dispatcher:
    """A device's pipelines, bind groups and arena."""

    def __init__(self, device: Any, table_bytes: int) -> None:
        self._device, limits = device, device.limits
        self._most_groups = limits["max-compute-workgroups-per-dimension"]
        self._slot = max(
            256, *(limits[f"min-{kind}-buffer-offset-alignment"] for kind in ("uniform", "storage"))
        )
        self.pipelines: dict[Shader, Any] = {}
        # A binding keeps its size at any offset, so the buffer goes on past the arena's end.
        spare = max(_UNIFORM_BYTES, table_bytes)
        self._arena: Arena[_Placed] = Arena(min(Arena.BYTES, limits["max-buffer-size"] - spare))
        self._constants = self._new_constants(self._arena.nbytes + spare)
        self._table_bytes = table_bytes
        self._nothing = device.create_buffer(size=LINE, usage=_USAGE.STORAGE)
        self._arena_layout = self._layout("uniform", "read-only-storage", is_dynamic=True)
        self._layouts = {False: self._layout("read-only-storage"), True: self._layout("storage")}
        sizes = range(_UNIFORM_BYTES), range(table_bytes)
        self._arena_group = self._group(self._arena_layout, self._constants, *sizes)

    def pipeline(self, shader: Shader) -> Any:
        """The compiled shader."""
        if shader not in self.pipelines:
            device, layouts = (
                self._device,
                [self._arena_layout, *map(self._layouts.get, shader.writes)],
            )
            module = device.create_shader_module(code=shader.code)
            self.pipelines[shader] = device.create_compute_pipeline(
                layout=device.create_pipeline_layout(bind_group_layouts=layouts),
                compute={"module": module, "entry_point": shader.entry},
            )
        return self.pipelines[shader]

    def encode(self, shader: Shader, launch: Launch, buffers: tuple[Any, ...]) -> Any:
        """A command encoder that holds the launch."""
        pipeline = self.pipelines.get(shader) or self.pipeline(shader)
        placed = self._arena.placed.get(launch) or self._place(launch)
        groups = list(map(self._view, buffers, launch.buffers, shader.writes))
        encoder = self._device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, placed.group, placed.offsets)
        for number, group in enumerate(groups, 1):
            compute.set_bind_group(number, group)
        compute.dispatch_workgroups(placed.columns, placed.rows)
        compute.end()
        return encoder

    def _place(self, launch: Launch) -> _Placed:
        groups = -(-launch.work_items // GROUP)
        rows = -(-groups // self._most_groups)
        columns = -(-groups // rows)
        uniforms = packed("u32", Grid(columns * GROUP), launch.header) + launch.records
        uniforms += bytes(-len(uniforms) % self._slot)
        table = launch.table
        data = uniforms + table + bytes(-len(table) % self._slot)
        is_kept = len(table) <= self._table_bytes or len(data) <= self._arena.nbytes
        buffer, group = self._constants, self._arena_group
        # Reserve even for a table that goes elsewhere, so that the arena bounds all that is kept.
        at = self._arena.reserve(len(data)) if is_kept else 0
        if len(table) > self._table_bytes:  # Too large for the arena's binding.
            buffer, at = adopted(self._new_constants(max(len(data), _UNIFORM_BYTES))), 0
            sizes = range(_UNIFORM_BYTES), range(len(table))
            group = adopted(self._group(self._arena_layout, buffer, *sizes))
        self._device.queue.write_buffer(buffer, at, data)
        placed = _Placed(group, (at, at + len(uniforms)), columns, rows)
        if is_kept:
            self._arena.placed[launch] = placed
        return placed

    def _new_constants(self, nbytes: int) -> Any:
        return self._device.create_buffer(size=nbytes, usage=_CONSTANTS_USAGE)

    def _view(self, buffer: Any, cells: range | None, is_written: bool) -> Any:
        if not cells:
            buffer, cells = self._nothing, range(LINE)
        views = vars(buffer).setdefault("_padengine_views", {})
        key = (self._layouts[is_written], cells)
        if key not in views:
            if len(views) >= _MOST_VIEWS:
                views.clear()
            stop = min(cells.stop + -cells.stop % LINE, buffer.size // 4 * 4)
            views[key] = adopted(
                self._group(self._layouts[is_written], buffer, range(cells.start, stop))
            )
        return views[key]

    def _layout(self, *kinds: str, is_dynamic: bool = False) -> Any:
        stage = wgpu.ShaderStage.COMPUTE
        entries = [
            {
                "binding": at,
                "visibility": stage,
                "buffer": {"type": kind, "has_dynamic_offset": is_dynamic},
            }
            for at, kind in enumerate(kinds)
        ]
        return self._device.create_bind_group_layout(entries=entries)

    def _group(self, layout: Any, buffer: Any, *ranges: range) -> Any:
        entries = [
            {
                "binding": at,
                "resource": {"buffer": buffer, "offset": cells.start, "size": len(cells)},
            }
            for at, cells in enumerate(ranges)
        ]
        return self._device.create_bind_group(layout=layout, entries=entries)
