import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from loky import BrokenProcessPool

from calibrant.parallel import cores
from calibrant.reporting.figure_pool import draw_in_pool


def test_all_threads_share_one_pool_which_outlives_a_killed_process():
    with pytest.raises(BrokenProcessPool):
        draw_in_pool(os._exit, 1)
    with ThreadPoolExecutor(8) as threads:
        processes = set(threads.map(lambda _: draw_in_pool(os.getpid), range(8)))
    assert len(processes) <= min(cores(), 4) and os.getpid() not in processes
