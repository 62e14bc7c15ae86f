"""Rotation and attention on the device: two kernels for a batch, and fused for a step."""

from collections.abc import Iterator

from heedmap.kernels.records import BufferView, Dispatch
from heedmap.kernels.resident import Norm
from heedmap.kernels.scratch import Rows, Scratch
from heedmap.kernels.state import DeviceState
from heedmap.kernels.tables import Shape
from heedmap.model.config import TOKEN_LIMIT

_QUERY_TILE = 64  # as in attend_batch.wgsl
_SPAN = 256  # as in attend_step.wgsl


class AttentionKernels:
    """The dispatches of one layer. `rows` is the table of the batch's rows."""

    def __init__(
        self,
        space: Scratch,
        state: DeviceState,
        shape: Shape,
        rows: BufferView,
        layer: int,
        head_norms: tuple[Norm, Norm] | None = None,
    ) -> None:
        config, attention = state.config, state.config.attention[layer]
        rope = attention.rope
        self._space, self._config, self._shape = space, config, shape
        self._heads = {
            "heads": config.heads,
            "kv_heads": config.kv_heads,
            "head_dim": config.head_dim,
        }
        self._rotation = {"rotated": rope.size if rope else 0, "head_norms": bool(head_norms)}
        self._cap = {"cap": attention.cap}
        self._params = {
            "layer": layer,
            "layers": len(config.attention),
            "epsilon": config.epsilon,
            "scale": attention.scale,
            "window": attention.window or TOKEN_LIMIT,
        }
        self._views = {
            "rows": rows,
            "cache": state.cache[layer],
            "rotations": state.rotations[rope] if rope else space.unused,
            "query_gain": head_norms[0].gain if head_norms else space.unused,
            "key_gain": head_norms[1].gain if head_norms else space.unused,
        }

    def rotate_batch(self, qkv: Rows) -> Iterator[Dispatch]:
        config, store = self._config, self._shape.store or self._shape.slots
        if store or any(self._rotation.values()):
            heads = config.heads + 2 * config.kv_heads
            yield self._space.dispatch(
                "rotate_store.wgsl",
                self._heads | self._rotation,
                {"store": store, "epsilon": config.epsilon},
                self._views | {"qkv": qkv.view},
                (heads, qkv.count, 1),
                f"[{qkv.count}, {heads}, {config.head_dim}]",
                2 * qkv.bytes,
            )

    def attend_batch(self, qkv: Rows, attn_out: Rows) -> Iterator[Dispatch]:
        shape, views = self._shape, self._views | {"qkv": qkv.view, "output": attn_out.view}
        about = self._describe(qkv, attn_out)
        if not shape.slot_step:
            grid = (self._config.heads, -(-qkv.count // _QUERY_TILE), 1)
            constants = self._heads | self._cap | {"slots": shape.slots}
            yield self._space.dispatch(
                "attend_batch.wgsl", constants, self._params, views, grid, *about
            )
        if shape.slots:  # It comes second, since the tiles leave nonsense in its rows.
            grid = (self._config.heads, qkv.count, 1)
            # Wide workgroups shorten a long context, but only while the adapter has cores to spare.
            spare = self._space.device.adapter.kind == "discrete" and grid[0] * grid[1] < 512
            lanes = 256 if spare or self._config.head_dim > 256 else 64
            yield self._space.dispatch(
                "attend_slots.wgsl",
                self._heads | self._cap | {"lanes": lanes},
                self._params,
                views,
                grid,
                *about,
            )

    def attend_step(self, qkv: Rows, attn_out: Rows, kept: BufferView) -> Iterator[Dispatch]:
        """`qkv` is not rotated yet. `kept` gets the rotated one, and the attention weights."""
        space, config = self._space, self._config
        count = -(-self._shape.context // _SPAN)
        grid = (config.heads, count, 1)
        spans = space.rows("spans", config.heads * count, config.head_dim + 4)
        views = self._views | {"qkv": qkv.view, "kept": kept, "output": attn_out.view}
        yield space.dispatch(
            "attend_step.wgsl",
            self._heads | self._rotation | self._cap | {"merged": count > 1},
            self._params,
            views | {"output": spans.view} if count > 1 else views,
            grid,
            *self._describe(qkv, attn_out),
        )
        if count > 1:
            yield space.dispatch(
                "merge_spans.wgsl",
                self._heads,
                self._params,
                views | {"spans": spans.view},
                grid,
                f"[{config.heads}, ≤ {count}, {config.head_dim}]",
                spans.bytes + attn_out.bytes,
            )

    def _describe(self, qkv: Rows, attn_out: Rows) -> tuple[str, int, int]:
        config, context = self._config, self._shape.context
        return (
            f"[{qkv.count}, {config.heads}, {config.head_dim}] on ≤ {context} positions",
            qkv.bytes + attn_out.bytes + 4 * 2 * config.key_width * context,
            4 * qkv.count * config.query_width * context,
        )
