from tests.compatibility import surface


def test_the_public_surface_is_the_recorded_one():
    released, current = set(surface.RELEASED.read_text().splitlines()), surface.current()
    assert not released - current, "programs written against a release may rely on these"
    assert not current - released, "if these should be public for good, record them: see surface.py"
