import platform
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from spred_reid.app import scheduler

BLOCK, BLOCKS = 2**16, 2000


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc keeps it")
def test_what_a_thread_has_freed_goes_back_to_the_system():
    def load_and_unload():
        return [b"x" * BLOCK for _ in range(BLOCKS)][::20]  # a few stay, between the holes

    with ThreadPoolExecutor(1) as pool:
        staying = pool.submit(load_and_unload).result()
        before = psutil.Process().memory_info().rss
        scheduler.release_memory()

    assert before - psutil.Process().memory_info().rss > (BLOCKS - len(staying)) * BLOCK / 2
