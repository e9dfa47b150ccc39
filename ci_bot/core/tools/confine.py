"""The exec wrapper: limits and confines itself, then becomes the tool.

    python -I -S confine.py MEMORY_BYTES OUTPUT_BYTES FOLDER PROGRAM [ARGUMENT...]

It starts once for every build, so it imports next to nothing.
"""

import ctypes
import os
import resource
import sys

WRAPPER_FAILED = 125

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_SET_PARENT_DEATH_SIGNAL, _SET_SECCOMP, _SET_NO_NEW_PRIVILEGES = 1, 22, 38
_KILL = 9
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER = 1, 2, 4, 8
_PATH_BENEATH = 1
_LIBRARIES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64")
# For each processor: seccomp's name for it, and the number of the call `socket`.
_SOCKET_CALLS = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}
_IO_URING_SETUP, _FIRST_X32_CALL = 425, 0x40000000
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _DENY = 0x7FFF0000, 0x0005000D  # the latter as "permission denied"
_FILTER_MODE = 2

_libc = ctypes.CDLL(None, use_errno=True)


class _PathRule(ctypes.Structure):
    _pack_ = 1
    _layout_ = "ms"
    _fields_ = (("access", ctypes.c_uint64), ("descriptor", ctypes.c_int32))


class _Instruction(ctypes.Structure):
    _fields_ = (
        ("code", ctypes.c_uint16),
        ("skip_if_true", ctypes.c_uint8),
        ("skip_if_false", ctypes.c_uint8),
        ("value", ctypes.c_uint32),
    )


class _Filter(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.POINTER(_Instruction)))


def landlock_version() -> int:
    """The kernel's Landlock ABI, or 0 if it has none."""
    if sys.platform != "linux":
        return 0
    return max(0, int(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1)))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _confine(version: int, folder: str, program: str) -> None:
    """Deny all that this kernel can deny, but reading the folder and starting the program."""
    file_rights = {1: 13, 2: 14, 3: 15, 4: 15}.get(version, 16)
    tcp = 0b11 if version >= 4 else 0
    signals_and_abstract_sockets = 0b11 if version >= 6 else 0
    denied = (ctypes.c_uint64 * 3)((1 << file_rights) - 1, tcp, signals_and_abstract_sockets)
    size = ctypes.c_size_t(ctypes.sizeof(denied))
    ruleset = _checked(_libc.syscall(_CREATE_RULESET, denied, size, 0))
    allowed = {
        folder: _READ_FILE | _READ_FOLDER,
        program: _READ_FILE | _EXECUTE,
        os.devnull: _READ_FILE | _WRITE_FILE,
    }
    if _needs_libraries(program):
        allowed |= {path: _READ_FILE | _EXECUTE for path in _LIBRARIES if os.path.isdir(path)}
    for path, access in allowed.items():
        rule = _PathRule(access, os.open(path, os.O_PATH))
        _checked(_libc.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, ctypes.byref(rule), 0))
    _checked(_libc.syscall(_RESTRICT_SELF, ruleset, 0))


def _deny_sockets(processor: int, socket_call: int) -> None:
    """Landlock leaves UDP, and so DNS, and named Unix sockets open; before Linux 6.7, TCP too."""
    steps = (
        (_LOAD, 0, 0, 4),  # the processor
        (_IF_EQUAL, 0, 5, processor),
        (_LOAD, 0, 0, 0),  # the call
        (_IF_AT_LEAST, 3, 0, _FIRST_X32_CALL),
        (_IF_EQUAL, 2, 0, socket_call),
        (_IF_EQUAL, 1, 0, _IO_URING_SETUP),  # which can make sockets too
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _DENY),
    )
    program = _Filter(len(steps), (_Instruction * len(steps))(*(_Instruction(*s) for s in steps)))
    # A kernel or an emulator without seccomp refuses this, and Landlock's rules still hold.
    _libc.prctl(_SET_SECCOMP, _FILTER_MODE, ctypes.byref(program), 0, 0)


def _needs_libraries(program: str) -> bool:
    """A dynamically linked program names its loader in its first page."""
    with open(program, "rb") as binary:
        return b"/ld-" in binary.read(4096)


def _become(memory: str, output: str, folder: str, program: str, *arguments: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(output), int(output)))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (int(memory), int(memory)))
        _libc.prctl(_SET_PARENT_DEATH_SIGNAL, _KILL, 0, 0, 0)
        _checked(_libc.prctl(_SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0))
        if (calls := _SOCKET_CALLS.get(os.uname().machine)) and sys.maxsize > 2**32:
            _deny_sockets(*calls)
    if version := landlock_version():
        _confine(version, folder, program)
    os.execv(program, [program, *arguments])


if __name__ == "__main__":
    try:
        _become(*sys.argv[1:])
    except OSError as error:
        print(error, file=sys.stderr)
        sys.exit(WRAPPER_FAILED)
