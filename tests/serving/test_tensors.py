import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto

from serving.tensors import read_tensor, write_tensor

ARRAYS = [
    np.array([[b"a\0", "商品".encode(), b""]], object),
    np.zeros((1, 0), object),
    np.array([[1.5, np.nan], [0, -2]], np.float32).T,
    np.array([2**63 - 1, -1]),
    np.array(True),
]


def _parsed_by_tensorflow(proto):
    return np.asarray(tf.io.parse_tensor(proto.SerializeToString(), proto.dtype).numpy())


@pytest.mark.parametrize("array", ARRAYS)
def test_both_directions_agree_with_tensorflow(array):
    proto = TensorProto()
    write_tensor(proto, array)
    np.testing.assert_array_equal(_parsed_by_tensorflow(proto), array, strict=True)
    np.testing.assert_array_equal(read_tensor(proto), array, strict=True)
    theirs = tf.make_tensor_proto(array, tf.string if array.dtype == object else None)
    np.testing.assert_array_equal(read_tensor(theirs), array, strict=True)


@pytest.mark.parametrize("values", [[], [4], [4, 5], [4, 5, 6, 7]])
def test_too_few_or_too_many_values_are_read_as_tensorflow_reads_them(values):
    proto = TensorProto(dtype="DT_INT64", tensor_shape={"dim": [{"size": 3}]}, int64_val=values)
    np.testing.assert_array_equal(read_tensor(proto), _parsed_by_tensorflow(proto))


@pytest.mark.parametrize(("size", "message"), [(2**40, "cannot fill"), (-1, "negative")])
def test_impossible_shapes_are_refused(size, message):
    proto = TensorProto(dtype="DT_INT64", tensor_shape={"dim": [{"size": size}]}, int64_val=[1])
    with pytest.raises(ValueError, match=message):
        read_tensor(proto)
