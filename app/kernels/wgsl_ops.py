"""The operations of a pass in WGSL. They run nothing: each notes the dispatches that would."""

from collections.abc import Mapping

import numpy as np

from heedmap.kernels import heads as head_kernels
from heedmap.kernels.attending import AttentionKernels
from heedmap.kernels.device import round_up
from heedmap.kernels.multiply import Epilogue, multiply, normalise
from heedmap.kernels.records import BufferView, Dispatch
from heedmap.kernels.resident import Linear, Norm
from heedmap.kernels.scoring import Scoring
from heedmap.kernels.scratch import Rows, Scratch
from heedmap.kernels.source import Constants
from heedmap.kernels.state import DeviceState
from heedmap.kernels.tables import Shape, Tables, place_number
from heedmap.model.table_rows import RowReader
from heedmap.ops.batch import LAST_CHOICE, Batch
from heedmap.ops.protocol import GateActivation
from heedmap.ops.sites import Site

_LAYERS_BYTES = 32 << 20  # in one buffer


class WgslOps:
    def __init__(self, space: Scratch, state: DeviceState, shape: Shape) -> None:
        config = state.config
        self._space = space
        self._state = state
        self._config = config
        self._shape = shape
        self._head_norms: tuple[Norm, Norm] | None = None
        self._per_layer: tuple[RowReader, list[Rows]] | None = None
        self.dispatches: list[Dispatch] = []

        # What the host writes before the pass.
        self.tables = Tables(space, shape, config)
        stream = space.rows("residual", shape.rows + shape.reference_rows, config.width)
        self.residual = Rows.within(stream.view, shape.rows, config.width)

        # What it may read afterwards.
        self.kept_qkv: list[Rows] = []
        self.recurrent: list[Rows] = []
        self.sites: dict[Site, list[Rows]] = {}
        self.attention: BufferView | None = None
        self.scoring: Scoring | None = None

    def embed(self, embedding: Linear, positions: Linear | None) -> Rows:
        self._look_up(embedding, self.residual, self._config.embedding_scale)
        if positions:
            self._look_up(positions, self.residual, by_position=True)
        return self.residual

    def resume(self) -> Rows:
        return self.residual

    def norm_project(self, residual: Rows, norm: Norm, linear: Linear) -> Rows:
        qkv = self._next_qkv()
        self.dispatches += multiply(self._space, residual, linear, qkv, "store", norm)
        return qkv

    def rotate_store(self, qkv: Rows, layer: int, head_norms: tuple[Norm, Norm] | None) -> Rows:
        self._head_norms = head_norms
        if not self._shape.is_step:  # A step rotates as it attends, which saves a dispatch.
            self.dispatches += self._attention_kernels(layer).rotate_batch(qkv)
        return qkv

    def attend(self, qkv: Rows, layer: int) -> Rows:
        config, kernels = self._config, self._attention_kernels(layer)
        attn_out = self._space.rows("attn_out", qkv.count, config.query_width)
        if not self._shape.is_step:
            self.dispatches += kernels.attend_batch(qkv, attn_out)
            return attn_out
        weights_at = len(config.attention) * qkv.bytes
        size = weights_at + 4 * len(config.attention) * config.heads * self._shape.context
        kept = self._space.scratch("kept of a step", size)
        self.kept_qkv.append(Rows.within(kept.part(layer * qkv.bytes), 1, qkv.columns))
        self.attention = kept.part(weights_at)
        self.dispatches += kernels.attend_step(qkv, attn_out, kept)
        return attn_out

    def project_add(self, rows: Rows, linear: Linear, residual: Rows) -> Rows:
        self.dispatches += multiply(self._space, rows, linear, residual, "add")
        return residual

    def project(self, rows: Rows, linear: Linear, post_norm: Norm | None) -> Rows:
        output = self._space.rows("block output", rows.count, linear.outputs)
        self.dispatches += multiply(self._space, rows, linear, output)
        if post_norm is None:
            return output
        normed = self._space.rows("normed", output.count, output.columns)
        self.dispatches.append(normalise(self._space, output, post_norm, normed))
        return normed

    def add(self, rows: Rows, residual: Rows, factor: float = 1.0) -> Rows:
        self._copy(rows, residual, "add", factor)
        return residual

    def visit(self, site: Site, layer: int, rows: Rows) -> None:
        if site in self._shape.written:
            head_quads = self._config.query_width // self._config.heads_in(layer) // 4
            params = {"place": place_number(site, layer), "head_quads": head_quads}
            views = {"writes": self.tables.writes, "values": self.tables.values}
            self._for_each_row("overwrite.wgsl", {}, params, views, rows)
        if site in self._shape.reads:
            kept = self._space.rows(f"{site} {layer}", rows.count, rows.columns)
            self.sites.setdefault(site, []).append(kept)
            self._copy(rows, kept, "store")

    def norm_activate(self, residual: Rows, norm: Norm, linear: Linear) -> Rows:
        config = self._config
        columns = linear.outputs // (2 if config.gated else 1)
        hidden = self._space.blocked_rows(f"hidden {columns}", residual.count, columns)
        self.dispatches += multiply(self._space, residual, linear, hidden, config.activation, norm)
        return hidden

    def score(self, residual: Rows, norm: Norm, head: Linear) -> Rows:
        self.scoring = Scoring(self._space, self._shape, self.tables.picks, self._state.choices)
        self.dispatches += self.scoring.dispatches(residual, norm, head, self._config.logit_cap)
        return self.scoring.results

    def project_aside(self, name: str, rows: Rows, norm: Norm | None, linear: Linear) -> Rows:
        output = self._space.rows(f"{name} {linear.outputs}", rows.count, linear.outputs)
        self.dispatches += multiply(self._space, rows, linear, output, "store", norm)
        return output

    def gate(
        self,
        rows: Rows,
        gates: Rows,
        activation: GateActivation,
        norm: Norm | None = None,
        addend: Rows | None = None,
    ) -> Rows:
        self.dispatches.append(
            head_kernels.gate(self._space, rows, gates, activation, norm, addend)
        )
        return rows

    def look_up(self, embedding: Linear, table: RowReader) -> tuple[Rows, list[Rows]]:
        config, count = self._config, self._shape.rows
        embedded = self._space.rows("embedded", count, config.width)
        self._look_up(embedding, embedded)
        own = [self._of_layer("own", at, config.per_layer_width) for at in range(config.layers)]
        self._per_layer = table, own
        return embedded, own

    def write_per_layer_rows(self, batch: Batch) -> None:
        """They come from the model's file, so the host waits for a token chosen on the device."""
        if self._per_layer is None:
            return
        device, (table, own) = self._space.device, self._per_layer
        if (tokens := batch.tokens).min() <= LAST_CHOICE:
            tokens = batch.known_tokens(device.read(self._state.choices).view(np.int32).astype(int))
        # Rows that only pad the batch get some too, so that none holds a stale NaN.
        values = table(np.resize(tokens, self._shape.rows))
        for layer, rows in enumerate(own):
            device.write(rows.view, values[:, layer])

    def pad_heads(self, queries: Rows, keys_values: Rows, norms: tuple[Norm, Norm]) -> Rows:
        qkv = self._next_qkv()
        self.dispatches.append(
            head_kernels.pad(self._space, self._config, queries, keys_values, norms, qkv)
        )
        return qkv

    def arrange_heads(self, attn_out: Rows, heads: int, head_dim: int, group: int) -> Rows:
        arranged = self._space.rows("arranged", attn_out.count, heads * head_dim)
        self.dispatches.append(head_kernels.arrange(self._space, attn_out, heads, group, arranged))
        return arranged

    def delta_rule(self, qkv: Rows, rates: Rows, filters: Norm, number: int) -> Rows:
        state, net, store = self._state, self._config.recurrent, self._shape.store
        assert net
        attn_out = self._space.rows("attn_out", qkv.count, self._config.query_width)
        if store:
            self.recurrent.append(self._of_layer("recurrent", number, net.kept_width))
        views = {
            "rows": self.tables.rows,
            "rates": rates.view,
            "filters": filters.gain,
            "inputs": state.delta_inputs[number],
            "states": state.delta_states[number],
            "kept": self.recurrent[-1].view if store else self._space.scratch("unkept", 16),
        }
        self.dispatches.append(
            head_kernels.delta_rule(self._space, net, qkv, attn_out, views, self._shape)
        )
        return attn_out

    def _attention_kernels(self, layer: int) -> AttentionKernels:
        rows = self.tables.rows
        return AttentionKernels(
            self._space, self._state, self._shape, rows, layer, self._head_norms
        )

    def _copy(self, rows: Rows, output: Rows, epilogue: Epilogue, factor: float = 1.0) -> None:
        params, views = {"factor": factor}, {"input": rows.view}
        self._for_each_row("copy.wgsl", {"epilogue": epilogue}, params, views, output)

    def _for_each_row(
        self,
        file: str,
        constants: Constants,
        params: Mapping[str, float],
        views: dict[str, BufferView],
        output: Rows,
    ) -> None:
        params, views = (
            {**params, "row_quads": output.columns // 4},
            views | {"output": output.view},
        )
        about = f"[{output.count}, {output.columns}]", 2 * output.bytes
        grid = (output.count, 1, 1)
        self.dispatches.append(self._space.dispatch(file, constants, params, views, grid, *about))

    def _look_up(
        self, table: Linear, residual: Rows, scale: float = 1, by_position: bool = False
    ) -> None:
        views = {"rows": self.tables.rows, "choices": self._state.choices, "output": residual.view}
        epilogue = "add" if by_position else "store"
        sizes = {"width_quads": table.inputs // 4, "row_octets": table.row_octets}
        self.dispatches += (
            self._space.dispatch(
                "embed.wgsl",
                {"format": slab.format, "by_position": by_position, "epilogue": epilogue},
                {**sizes, "first": slab.first, "count": slab.count, "scale": scale},
                views | slab.views,
                (residual.count, 1, 1),
                f"[{residual.count}, {table.inputs}] of [{slab.count}, {table.inputs}]",
                residual.bytes + residual.count * table.bytes // table.outputs,
            )
            for slab in table.slabs
        )

    def _next_qkv(self) -> Rows:
        """The host keeps the base sequence's queries and keys, so there each layer has its own."""
        count, columns = self._shape.rows, self._config.qkv_width
        if self._shape.is_step or not self._shape.store:
            return self._space.rows("qkv 0", count, columns)
        self.kept_qkv.append(self._of_layer("qkv", len(self.kept_qkv), columns))
        return self.kept_qkv[-1]

    def _of_layer(self, name: str, layer: int, columns: int) -> Rows:
        """Rows that each layer has for itself. Several layers' lie in one buffer."""
        count = self._shape.rows
        stride = round_up(4 * count * columns, 256)
        together = min(max(1, _LAYERS_BYTES // stride), self._config.layers)
        number, place = divmod(layer, together)
        buffer = self._space.scratch(f"{name} {number}", together * stride)
        return Rows.within(buffer.part(place * stride, stride), count, columns)
