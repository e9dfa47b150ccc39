"""The spawner: for each request a fork limits and confines itself, and then becomes the tool.

    python -I -S confine.py

Standard input is a socket. A request on it is a length and then the marshalled arguments of
`_become`, and carries the files for the tool's output. The answer is the tool's exit status. When
the socket closes, the spawner ends, and so does a tool that still runs.

A review waits for its start, so it imports next to nothing.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import ctypes
import marshal
import os
import resource
import select
import sys

NUMBER_BYTES = 4
COULD_NOT_START = 125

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


def _restrict(memory: int, output: int, folder: str, program: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (output, output))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
        _libc.prctl(_SET_PARENT_DEATH_SIGNAL, _KILL, 0, 0, 0)
        _checked(_libc.prctl(_SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0))
        if (calls := _SOCKET_CALLS.get(os.uname().machine)) and sys.maxsize > 2**32:
            _deny_sockets(*calls)
    if version := landlock_version():
        _confine(version, folder, program)


def _become(
    files: list[int],
    memory: int,
    output: int,
    folder: str,
    command: list[str],
    environment: dict[str, str],
) -> None:
    try:
        # This also takes the socket away: through it, a tool could forge its own status.
        for standard, file in enumerate([os.open(os.devnull, os.O_RDONLY), *files]):
            os.dup2(file, standard)
            os.close(file)
        os.chdir(folder)
        _restrict(memory, output, folder, command[0])
        os.execve(command[0], command, environment)
    except (OSError, ValueError) as error:
        print(error, file=sys.stderr, flush=True)
    finally:
        os._exit(COULD_NOT_START)


def serve() -> None:
    channel = _socket.socket(fileno=0)
    endings, on_ending = os.pipe()
    os.set_blocking(on_ending, False)
    _signal.signal(_signal.SIGCHLD, lambda *_: None)
    _signal.set_wakeup_fd(on_ending)
    while True:
        length, attached, _, _ = channel.recvmsg(NUMBER_BYTES, _socket.CMSG_SPACE(2 * NUMBER_BYTES))
        if not length:
            return
        files = memoryview(attached[0][2]).cast("i").tolist()
        request = marshal.loads(channel.recv(int.from_bytes(length), _socket.MSG_WAITALL))
        if not (tool := os.fork()):
            _become(files, *request)
        for file in files:
            os.close(file)
        if (status := _status_of(tool, channel.fileno(), endings)) is None:
            return
        channel.sendall(status.to_bytes(NUMBER_BYTES, signed=True))


def _status_of(tool: int, channel: int, endings: int) -> int | None:
    """None if nobody waits for it any more."""
    while channel not in select.select([channel, endings], [], [])[0]:
        os.read(endings, 64)
        ended, status = os.waitpid(tool, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
    os.kill(tool, _KILL)
    os.waitpid(tool, 0)
    return None


if __name__ == "__main__":
    serve()
