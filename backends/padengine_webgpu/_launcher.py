"""Turning a launch into commands. All of this runs on the driver's thread.

Bind group 0 holds a launch's uniforms and table. They lie in the `Arena`, one buffer that launches
share, unless the table is so large that it needs a buffer of its own. Each operand has a bind group
to itself, which is cached on its buffer. So a repeated launch creates no bind group, and none
outlives its memory.
"""

from typing import Any, NamedTuple

import wgpu

from padengine_shaders.launches import Arena, Launch
from padengine_shaders.records import LINE, packed
from padengine_webgpu._driver_thread import adopted
from padengine_webgpu._programs import GROUP, SHADERS, program_for

_UNIFORM_BYTES = 16384
_MOST_VIEWS = 64
_USAGE = wgpu.BufferUsage
_CONSTANTS_USAGE = _USAGE.UNIFORM | _USAGE.STORAGE | _USAGE.COPY_DST


class _Placed(NamedTuple):
    group: Any
    offsets: tuple[int, int]
    columns: int
    rows: int


class Launcher:
    """A device's pipelines, bind groups and arena."""

    def __init__(self, device: Any, table_bytes: int) -> None:
        self.device, limits = device, device.limits
        self._most_groups = limits["max-compute-workgroups-per-dimension"]
        alignments = (limits[f"min-{k}-buffer-offset-alignment"] for k in ("uniform", "storage"))
        self._slot = max(256, *alignments)
        self.built: dict[tuple[str, Any], Any] = {}
        # The bindings have a fixed size, so the buffer needs that much room after the last offset.
        spare = max(_UNIFORM_BYTES, table_bytes)
        self._arena: Arena[_Placed] = Arena(min(Arena.BYTES, limits["max-buffer-size"] - spare))
        self._constants = self._new_constants(self._arena.nbytes + spare)
        self._table_bytes = table_bytes
        # These stand in for unused operands. wgpu refuses one buffer as both read-only and written.
        self._nothing = [device.create_buffer(size=LINE, usage=_USAGE.STORAGE) for _ in range(2)]
        self._arena_layout = self._layout("uniform", "read-only-storage", is_dynamic=True)
        self._layouts = {False: self._layout("read-only-storage"), True: self._layout("storage")}
        sizes = range(_UNIFORM_BYTES), range(table_bytes)
        self._arena_group = self._group(self._arena_layout, self._constants, *sizes)

    def _pipeline(self, kernel: str, variant: Any = None) -> Any:
        if (kernel, variant) not in self.built:
            layouts = [self._arena_layout, *map(self._layouts.get, SHADERS[kernel].writes)]
            module = self.device.create_shader_module(code=program_for(kernel, variant))
            self.built[kernel, variant] = self.device.create_compute_pipeline(
                layout=self.device.create_pipeline_layout(bind_group_layouts=layouts),
                compute={"module": module, "entry_point": kernel},
            )
        return self.built[kernel, variant]

    def encode(self, launch: Launch, *buffers: Any) -> Any:
        """A command encoder that holds the launch."""
        kernel, header = launch.kernel, launch.header
        if kernel == "stack" and header.stop_unit * header.unit == launch.work_items * LINE:
            kernel = "groups"  # Every invocation writes all of its 16 bytes.
        pipeline = self._pipeline(kernel, launch.variant)
        placed = self._arena.placed.get(launch) or self._place(launch)
        groups = list(map(self._view, buffers, launch.buffers, SHADERS[kernel].writes))
        encoder = self.device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, placed.group, placed.offsets)
        for number, group in enumerate(groups, 1):
            compute.set_bind_group(number, group)
        compute.dispatch_workgroups(placed.columns, placed.rows)
        compute.end()
        return encoder

    def _place(self, launch: Launch) -> _Placed:
        if launch.variant is None:  # Compile both plain pads now, so that no later shape has to.
            self._pipeline("rows")
            self._pipeline("regions")
        groups = -(-launch.work_items // GROUP)
        rows = -(-groups // self._most_groups)
        columns = -(-groups // rows)
        uniforms = packed((columns * GROUP,), launch.header) + launch.records
        uniforms += bytes(-len(uniforms) % self._slot)
        table = launch.table
        data = uniforms + table + bytes(-len(table) % self._slot)
        if is_kept := len(table) <= self._table_bytes:
            buffer, group, at = self._constants, self._arena_group, self._arena.reserve(len(data))
        else:
            buffer, at = adopted(self._new_constants(max(len(data), _UNIFORM_BYTES))), 0
            sizes = range(_UNIFORM_BYTES), range(len(table))
            group = adopted(self._group(self._arena_layout, buffer, *sizes))
        self.device.queue.write_buffer(buffer, at, data)
        placed = _Placed(group, (at, at + len(uniforms)), columns, rows)
        if is_kept:
            self._arena.placed[launch] = placed
        return placed

    def _new_constants(self, nbytes: int) -> Any:
        return self.device.create_buffer(size=nbytes, usage=_CONSTANTS_USAGE)

    def _view(self, buffer: Any, cells: range | None, is_written: bool) -> Any:
        if not cells:
            buffer, cells = self._nothing[is_written], range(LINE)
        layout, views = self._layouts[is_written], vars(buffer).setdefault("_padengine_views", {})
        if (layout, cells) not in views:
            if len(views) >= _MOST_VIEWS:
                views.clear()
            stop = min(cells.stop + -cells.stop % LINE, buffer.size // 4 * 4)
            group = self._group(layout, buffer, range(cells.start, stop))
            views[layout, cells] = adopted(group)
        return views[layout, cells]

    def _layout(self, *kinds: str, is_dynamic: bool = False) -> Any:
        stage = wgpu.ShaderStage.COMPUTE
        types = ({"type": kind, "has_dynamic_offset": is_dynamic} for kind in kinds)
        entries = [{"binding": n, "visibility": stage, "buffer": t} for n, t in enumerate(types)]
        return self.device.create_bind_group_layout(entries=entries)

    def _group(self, layout: Any, buffer: Any, *ranges: range) -> Any:
        parts = ({"buffer": buffer, "offset": cells.start, "size": len(cells)} for cells in ranges)
        entries = [{"binding": number, "resource": part} for number, part in enumerate(parts)]
        return self.device.create_bind_group(layout=layout, entries=entries)
