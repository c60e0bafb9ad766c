"""The System V memory segment by which a server claims its data folder. One that is killed leaves it until a reboot."""

import ctypes
import os
from contextlib import suppress
from pathlib import Path

_IPC_RMID = 0


def remove_segment(data: str) -> None:
    """Remove the segment of a data folder. This works only on Linux.

    Its key is the folder's inode, which another disk may have too, so it is removed only if its creator is dead.
    """
    with suppress(FileNotFoundError):
        folder = os.stat(data)
        head, *rows = map(str.split, Path("/proc/sysvipc/shm").read_text().splitlines())
        for segment in (dict(zip(head, row, strict=True)) for row in rows):
            ours = (int(segment["key"]), int(segment["cuid"])) == (ctypes.c_int32(folder.st_ino).value, folder.st_uid)
            if ours and not os.path.exists(f"/proc/{segment['cpid']}/cwd"):  # a zombie has no folder either
                ctypes.CDLL(None).shmctl(int(segment["shmid"]), _IPC_RMID, None)
