import json
from itertools import batched

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corepin.cli.inputs.json_stream import array_items

TEXT = st.text('"\\[]{}, é😀', max_size=6) | st.just('"items":[')
ITEMS = st.lists(
    st.dictionaries(TEXT | st.just("items"), TEXT | st.lists(st.integers(), max_size=2), max_size=2)
)


@settings(max_examples=40)
@given(st.none() | ITEMS, st.integers(1, 40), st.sampled_from([None, 1]))
def test_the_items_are_the_same_however_the_bytes_are_split(items, size, indent):
    body = json.dumps(
        {"note": '"items":[', "items": items, "kind": "List"}, indent=indent, ensure_ascii=False
    )
    chunks = map(bytes, batched(body.encode(), size, strict=False))
    assert list(array_items(chunks, "items")) == (items or [])


def test_a_list_that_is_cut_short_is_an_error():
    body = b'{"items":[{"a":1},{"b":2}]'
    for length in range(len(body)):
        with pytest.raises(ValueError, match="incomplete"):
            list(array_items([body[:length]], "items"))
