"""Spares a layer the work on padding."""

from keras import ops

from pipeline.trainer.layers.backend import Tensor, pick, places_of, tricks


class Packing:
    """The real cells of a grid, end to end. Where shapes must be fixed, all of its cells."""

    def __init__(self, mask: Tensor) -> None:
        self._flat_mask, self._width = ops.reshape(mask, (-1,)), mask.shape[-1]
        self._size = ops.shape(self._flat_mask)[0]
        self.keeps_padding = tricks().fixed_shapes
        if self.keeps_padding:
            self._cells = ops.arange(self._size, dtype="int32")
        else:
            self._cells = places_of(self._flat_mask)
        self.row = self._cells // self._width
        """Of each cell, counted over all axes but the last."""
        self.column = self._cells - self.row * self._width

    @property
    def real(self) -> Tensor:
        return self.pack(self._flat_mask)

    def pack(self, grid: Tensor) -> Tensor:
        flat = ops.reshape(grid, (-1,))
        return flat if self.keeps_padding else pick(flat, self._cells)

    def unpack(self, values: Tensor) -> Tensor:
        """[cells] -> [rows, columns], with zero for padding."""
        if self.keeps_padding:
            flat = values * ops.cast(self._flat_mask, values.dtype)
        else:
            flat = ops.segment_sum(values, self._cells, self._size)  # quicker than a scatter
        return ops.reshape(flat, (-1, self._width))

    def sum_rows(self, values: Tensor) -> Tensor:
        """[cells, channels] -> [rows, channels], over the real cells."""
        if not self.keeps_padding:
            return ops.segment_sum(values, self.row, self._size // self._width)
        real = values * ops.cast(self._flat_mask, values.dtype)[:, None]
        return ops.sum(ops.reshape(real, (-1, self._width, values.shape[-1])), axis=1)
