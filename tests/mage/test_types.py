"""Types that cannot be are refused, in a program and in a plan's file."""

import msgspec
import pytest

from hushkit import UsageError, mage
from hushkit.mage.formats.types import Declaration, DType, as_party

WIDEST = mage.uint(1024)


def fields(count):
    return {f"f{k}": WIDEST for k in range(count)}


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: as_party("server"), "'server' is not a party"),
        (lambda: as_party(["garbler"]), "is not a party"),
        (lambda: mage.uint(0), "from 1 to 1024 bits, not 0"),
        (lambda: mage.sint(1025), "from 1 to 1024 bits, not 1025"),
        (lambda: mage.uint(8.0), "from 1 to 1024 bits, not 8.0"),
        (lambda: mage.fixed(0, 1, -1), "decimal places, not -1"),
        (lambda: mage.fixed(0, 1, 301), "decimal places, not 301"),
        (lambda: mage.fixed(0, 1, 0.01), "decimal places, not 0.01"),
        (lambda: mage.integer(5, 4), "5 to 4 is not a range"),
        (lambda: mage.fixed("0", 1), "is not a range"),
        (lambda: mage.fixed(0, float("inf")), "is not a range"),
        (lambda: mage.fixed(float("nan"), 1), "is not a range"),
        (lambda: mage.integer(0, 2**1024), "more than 1024 bits"),
        (mage.record, "one or more fields"),
        (lambda: mage.record(inner=mage.record(x=mage.bit)), "each a type of number"),
        (lambda: mage.record(**{"": mage.bit}), "a name of its own"),
        (lambda: mage.record(**fields(16), more=mage.bit), "at most 16384 bits, not 16385"),
        (lambda: mage.record(x=mage.bit).locate("y"), "has no field 'y'"),
        (lambda: Declaration("x", mage.bit, (2**24, 2**24 + 1), (mage.GARBLER,)), "larger than"),
    ],
)
def test_a_type_that_cannot_be_is_refused(make, complaint):
    with pytest.raises(UsageError, match=complaint):
        make()


def test_the_largest_types_are_allowed():
    assert mage.integer(0, 2**1024 - 1).bits == mage.sint(1024).bits == 1024
    assert mage.fixed(0, 1, 300).places == 300 and mage.record(**fields(16)).bits == 16384


def test_a_product_with_too_many_places_is_refused():
    @mage.program
    def square():
        x = mage.input("x", mage.GARBLER, mage.fixed(0, 1e-150, 151))
        mage.output("y", x * x)

    with pytest.raises(UsageError, match="or 300 decimal places"):
        mage.plan(square())


@pytest.mark.parametrize(
    ("dtype", "change", "complaint"),
    [
        (mage.bit, {"bits": 2}, "one unsigned bit"),
        (mage.bit, {"signed": True}, "one unsigned bit"),
        (mage.integer(0, 7), {"bits": 4}, "does not suit its width"),
        (mage.integer(0, 7), {"low": "-1"}, "does not suit its width"),
        (mage.integer(5, 6), {"low": "7"}, "does not suit its width"),
        (mage.integer(0, 7), {"nullable": True}, "does not suit its width"),
        (mage.record(x=mage.bit), {"fields": [("x", mage.bit)] * 2}, "a name of its own"),
    ],
)
def test_a_stored_type_that_contradicts_itself_is_refused(dtype, change, complaint):
    def stored(value):
        return msgspec.json.decode(msgspec.json.encode(value), type=DType)

    assert stored(dtype) == dtype
    with pytest.raises((msgspec.ValidationError, UsageError), match=complaint):
        stored(msgspec.to_builtins(dtype) | change)
