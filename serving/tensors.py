"""NumPy arrays to and from TensorProto. Strings are arrays of objects.

`tf.make_tensor_proto` does the same, but is several times slower and needs TensorFlow's runtime.
"""

import math

import numpy as np
from tensorflow.core.framework import types_pb2
from tensorflow.core.framework.tensor_pb2 import TensorProto

# TensorFlow's type: NumPy's, and the proto field that holds the values.
_TYPES: dict[int, tuple[np.dtype, str]] = {
    types_pb2.DT_STRING: (np.dtype(object), "string_val"),
    types_pb2.DT_FLOAT: (np.dtype(np.float32), "float_val"),
    types_pb2.DT_DOUBLE: (np.dtype(np.float64), "double_val"),
    types_pb2.DT_INT32: (np.dtype(np.int32), "int_val"),
    types_pb2.DT_INT64: (np.dtype(np.int64), "int64_val"),
    types_pb2.DT_BOOL: (np.dtype(np.bool_), "bool_val"),
}
_CODES = {dtype: code for code, (dtype, _) in _TYPES.items()}
# A few bytes can declare any shape, because the last value is repeated to fill it.
_MAX_FILLED_VALUES = 2**24


def type_name(code: int) -> str:
    """`float`, `int64` or `string`, as TensorFlow's messages spell them."""
    known = code in types_pb2.DataType.values()
    return types_pb2.DataType.Name(code).removeprefix("DT_").lower() if known else str(code)


def write_tensor(proto: TensorProto, array: np.ndarray) -> None:
    """Fills an empty `proto`, in the typed fields that TensorFlow Serving replies in."""
    values = array.ravel().tolist()
    if array.dtype.kind in "OSU":
        code = types_pb2.DT_STRING
        values = [value.encode() if isinstance(value, str) else value for value in values]
    else:
        code = _CODES[array.dtype]
    proto.dtype = code
    dimensions = proto.tensor_shape.dim
    for size in array.shape:
        dimensions.add(size=size)
    getattr(proto, _TYPES[code][1]).extend(values)


def read_tensor(proto: TensorProto) -> np.ndarray:
    """The array in `proto`, by TensorFlow's rules. Raises ValueError if it is malformed."""
    if proto.dtype not in _TYPES:
        raise ValueError(f"a tensor of type {type_name(proto.dtype)} is not supported")
    dtype, field = _TYPES[proto.dtype]
    shape = [dimension.size for dimension in proto.tensor_shape.dim]
    if min(shape, default=0) < 0:
        raise ValueError(f"the shape {shape} has a negative size")
    if content := proto.tensor_content:
        return np.frombuffer(content, dtype).reshape(shape)
    values = getattr(proto, field)[:]
    size = math.prod(shape)
    if len(values) < size:
        if size > _MAX_FILLED_VALUES:
            raise ValueError(f"{len(values)} values cannot fill the shape {shape}")
        last = values[-1] if values else b"" if dtype.hasobject else 0
        values += [last] * (size - len(values))
    return np.array(values[:size], dtype).reshape(shape)
