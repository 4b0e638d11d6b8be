"""Work in threads."""

from itertools import count, islice

import pytest

from serving.threads import side_by_side


def test_results_keep_their_order_and_few_items_are_drawn_ahead():
    items = count()
    assert list(islice(side_by_side(lambda n: n * n, items), 50)) == [n * n for n in range(50)]
    assert next(items) <= 50 + 16


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(side_by_side(lambda n: 1 / n, [2, 1, 0]))
