from tests.benchmarks.mage.ckks.measuring import planning


def test_planning_ten_times_the_operations_takes_little_more_memory():
    small, large = (planning("n_rmatmul", n, memory="256MiB") for n in (36, 78))
    print(small, large)
    # As objects, the further 850,000 nodes would take hundreds of megabytes.
    assert large.peak_bytes - small.peak_bytes < 16 << 20
