import json

import pytest

from serving.errors import BadRequest
from serving.request import RankingRequest
from tests.serving.stand_in import plain_request


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(tmp_path, encoding):
    tree = plain_request(user=1234567890123456789012, candidates=["商品", 9007199254740993, "007"])
    path = tmp_path / "request.json"
    path.write_text(json.dumps(tree, indent=1, ensure_ascii=False), encoding, newline="\r\n")
    request = RankingRequest.from_file(path)
    assert request.user == "1234567890123456789012"
    assert [entry.item for entry in request.candidates] == ["商品", "9007199254740993", "007"]


@pytest.mark.parametrize(
    "time",
    [
        1767225600123,
        1767225600123.0,
        "1767225600123",
        "2026-01-01T00:00:00.123Z",
        "2026-01-01 08:00:00.123999+08:00",
    ],
)
def test_times(time):
    request = RankingRequest.parse(plain_request(time=time, history=[{"time": time}]))
    assert request.time == request.history[0].time == 1767225600123


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"time": "2026-01-01T00:00:00"}, "has no time zone"),
        ({"time": "01/02/2026"}, "time is '01/02/2026': a time is Unix milliseconds"),
        ({"time": 1767225600.5}, "a time is Unix milliseconds"),
        ({"time": 2**63}, "a time is Unix milliseconds"),
        ({"time": None}, "time is None"),
        ({"user": 1e5}, "user is 100000.0: ids and categories are text or integers"),
        ({"user": "\ud83d"}, "surrogate"),
        ({"history": ["a"]}, "history[0] is 'a': it must be an object"),
        ({"history": [{"timestamp": 1}]}, "history[0].time is required. Is 'timestamp' meant"),
        ({"candidates": "a,b"}, "candidates is 'a,b': it must be a list"),
        ({"candidates": []}, "must not be empty"),
        ({"candidates": ["a", None]}, "candidates[1].item is None: a candidate needs an id"),
    ],
)
def test_wrong_values(changes, message):
    with pytest.raises(BadRequest) as caught:
        RankingRequest.parse(plain_request(**changes))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not one JSON object"),
        (b'{"user": "u",\n}', "line 2"),
        (b'{"user": "caf\xe9"}', "save it as UTF-8"),
        (b'{"user": "u", "user": "v"}', "'user' appears 2 times"),
        (b"[]", "the request is .*: it must be an object"),
        (b'{"candidate": ["a"]}', "candidates is required. Is 'candidate' meant"),
    ],
)
def test_wrong_files(tmp_path, content, message):
    (tmp_path / "request.json").write_bytes(content)
    with pytest.raises(BadRequest, match=message):
        RankingRequest.from_file(tmp_path / "request.json")
