import pytest

from tests.mage.test_random_programs import check_seed


@pytest.mark.parametrize("seed", range(20, 400))
def test_a_random_program_agrees_with_numpy(seed):
    check_seed(seed)
