"""Each test of another project whose result differs under the runtime, with the reason."""

_FRAMES = "It compares a traceback or a warning's origin, where the runtime's frames now appear."
_NATIVE = "It needs ctypes or the test extension `_testcapi`, which are refused, and so it skips."

REASONS = {
    "tests.test_debug.TestDebug.test_runtime_error": _FRAMES,
    "tests.test_filters.TestFilter.test_int_special_method": (
        "Only with tainted literals: CPython warns when `__int__` returns a subclass of `int`, "
        "and these tests turn warnings into errors."
    ),
    "test.test_re.ReTests.test_symbolic_refs_errors": _FRAMES,
    "test.test_csv.Test_Csv.test_writerows_legacy_strings": _NATIVE,
    "test.test_unicode.UnicodeTest.test_formatting_c_limits": _NATIVE,
    "test.test_unicode.UnicodeTest.test_formatting_huge_precision_c_limits": _NATIVE,
    "test.test_unicode.UnicodeTest.test_isidentifier_legacy": _NATIVE,
    "test.test_unicode.UnicodeTest.test_resize": _NATIVE,
}
