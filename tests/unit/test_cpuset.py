import pytest
from hypothesis import given
from hypothesis import strategies as st

from corepin import CPUSet

members = st.sets(st.integers(0, 200))


@pytest.mark.parametrize(
    ("written", "normal"),
    [
        ("", ""),
        ("\n", ""),
        ("0", "0"),
        ("0,1", "0-1"),
        ("3-3", "3"),
        ("8, 0 - 3,", "0-3,8"),
        ("0-5,2-9,007", "0-9"),
        ("63,64,66", "63-64,66"),
        ("0-16383", "0-16383"),
    ],
)
def test_a_cpulist_is_written_as_the_kernel_would(written, normal):
    assert str(CPUSet.parse(written)) == normal


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0-99999999999", "past the highest id"),
        ("16384", "past the highest id"),
        ("3-1", "runs backwards"),
        *(
            (text, "is not a CPU or a range")
            for text in (
                "-1",
                "1-",
                "1-2-3",
                "1 2",
                "0x3",
                "1_0",
                "+1",
                "\N{ARABIC-INDIC DIGIT THREE}",
                "9" * 5000,
            )
        ),
    ],
    ids=lambda text: text[:20],
)
def test_anything_else_is_refused_in_one_short_line(text, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        CPUSet.parse(text)
    assert len(str(refusal.value)) < 100


@given(st.text("0123456789,- \n") | st.text())
def test_any_text_is_refused_or_survives_a_round_trip(text):
    try:
        cpus = CPUSet.parse(text)
    except ValueError:
        return
    assert CPUSet.parse(str(cpus)) == cpus


@given(members, members)
def test_it_behaves_as_a_set(left, right):
    a, b = CPUSet.of(left), CPUSet.of(right)
    assert (list(a), len(a), bool(a)) == (sorted(left), len(left), bool(left))
    assert (set(a | b), set(a & b), set(a - b)) == (left | right, left & right, left - right)
    assert (a == b, a <= b, a < b, a >= b) == (left == right, left <= right, left < right, left >= right)
    assert {cpu for cpu in range(-2, 203) if cpu in a} == left
    assert {CPUSet.union([a, b]), CPUSet.parse(str(a | b))} == {a | b}
