"""Give freed memory back to the system."""

import ctypes
import platform


def release() -> None:
    """glibc keeps what each thread has freed, so a server would hold a model's worth per thread."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
