from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info

from calibrant.parallel import map_blocks, using_threads


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_blas_has_one_thread_in_whichever_thread_asks_and_gets_its_own_back():
    def inside(_=None):
        with using_threads(1):
            return blas_threads()

    assert inside() == {1}
    outside = blas_threads()
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(inside, range(6))) == [{1}] * 6
    assert blas_threads() == outside


def test_blocks_come_back_in_order():
    with using_threads(3):
        assert map_blocks(lambda block: range(7)[block][-1], 7, 2) == [1, 3, 5, 6]
