"""Letting long work yield the processor.

Linux often shares the processor among sessions or cgroups first, and a priority then counts only within one of those.
"""

import ctypes
import os
import sys
from contextlib import suppress

NICENESS = 10  # a tenth of a contested core; with less, a thread that holds a lock would keep others waiting for long
QOS_CLASS_UTILITY = 0x11  # from macOS's sys/qos.h


def lower_thread_priority() -> None:
    """Lower the priority of this thread alone, and of whatever it starts. Only root could raise it again."""
    if sys.platform == "darwin":
        ctypes.CDLL(None).pthread_set_qos_class_self_np(QOS_CLASS_UTILITY, 0)
    elif sys.platform == "linux":  # elsewhere, this would apply to the whole process
        with suppress(OSError):  # it is lower already
            os.setpriority(os.PRIO_PROCESS, 0, NICENESS)
