import ctypes
import errno as errors
import os
from collections.abc import Callable

NUMBERS: dict[str, int] = {}
CWD = -100
libc = ctypes.CDLL(None, use_errno=True)
libc.syscall.restype = ctypes.c_long
out, home = os.environ["OUT"], os.environ["HOME"]
keep = out + "/keep"


def call(name: str, *args: object) -> int:
    words = [a.encode() if isinstance(a, str) else ctypes.c_long(a) if isinstance(a, int) else a for a in args]
    result: int = libc.syscall(ctypes.c_long(NUMBERS[name]), *words)
    if result < 0:
        raise OSError(ctypes.get_errno(), name)
    return result


def errno(action: Callable[..., object], *args: object, **options: object) -> object:
    try:
        return action(*args, **options)
    except OSError as error:
        return errors.errorcode[error.errno or 0]
