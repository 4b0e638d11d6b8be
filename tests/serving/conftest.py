import socket

import pytest
import tensorflow as tf

from tests.serving.servers import KINDS, push, running
from tests.serving.stand_in import export


@pytest.fixture(scope="session")
def plain_model(tmp_path_factory):
    """No features, and one event in each attention group."""
    return export(tmp_path_factory.mktemp("plain") / "model")


@pytest.fixture(scope="session")
def featured_model(tmp_path_factory):
    """A category and a number of each owner, kinds of event, and sessions of two events."""
    return export(
        tmp_path_factory.mktemp("featured") / "model",
        bias=0.5,
        user={"gender": tf.string, "age": tf.float32},
        context={"tab": tf.string, "position": tf.float32},
        item={"genres": tf.string, "price": tf.float32},
        fields=("item", "kind"),
        session_size=2,
    )


@pytest.fixture(scope="session", params=KINDS)
def plain_target(request, plain_model, tmp_path_factory):
    """Version 7 of the plain model, on each kind of server that this machine has."""
    base = tmp_path_factory.mktemp("served")
    push(plain_model, base, 7)
    with running(request.param, base) as target:
        yield target


@pytest.fixture(scope="session")
def featured_target(featured_model, tmp_path_factory):
    base = tmp_path_factory.mktemp("served")
    push(featured_model, base, 3)
    with running("embedded", base) as target:
        yield target


@pytest.fixture
def dead_target():
    """A port that is ours and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
