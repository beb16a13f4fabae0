import pytest
from hypothesis import given
from hypothesis import strategies as st

from corepin.api.quantity import format_units, millis, units


@pytest.mark.parametrize(
    ("quantity", "expected"),
    [
        ("2", 2000),
        (2, 2000),
        (0.1, 100),
        (1e-07, 1),
        ("2000m", 2000),
        ("+1.5", 1500),
        (".5", 500),
        ("1.", 1000),
        ("1.0001", 1001),
        ("1500u", 2),
        ("1n", 1),
        ("1k", 10**6),
        ("1e3", 10**6),
        ("1.E-2", 10),
        ("1E", 10**21),
        ("1.5Ki", 1_536_000),
        ("1Ei", 2**60 * 1000),
    ],
)
def test_thousandths_are_exact_and_round_up(quantity, expected):
    assert millis(quantity) == expected


@pytest.mark.parametrize(
    "quantity",
    ["", ".", "m", "-1", "1K", "1ki", "1 Gi", "1e3m", "1e999999999", "1/2", "9" * 31, True, None, [], 1e999],
)
def test_anything_else_is_refused(quantity):
    with pytest.raises(ValueError, match="quantity, such as 2, 500m or 4Gi"):
        millis(quantity)


def test_units_round_up():
    assert [units(text) for text in ("0", "1m", "1", "1001m")] == [0, 1, 1, 2]


@given(st.text("0123456789.+-eEimkKMG ", max_size=8) | st.floats())
def test_any_input_is_an_amount_or_our_own_error(quantity):
    try:
        assert millis(quantity) >= 0
    except ValueError as error:
        assert "is not a quantity" in str(error)


@given(st.integers(0, 5000), st.integers(0, 62), st.booleans())
def test_what_is_written_reads_back(number, shift, binary):
    assert units(format_units(number << shift, binary)) == number << shift


def test_bytes_take_the_largest_exact_suffix():
    assert [format_units(n, binary=True) for n in (0, 1000, 3 * 2**29, 2**30)] == [
        "0",
        "1000",
        "1536Mi",
        "1Gi",
    ]
