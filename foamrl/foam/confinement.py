"""Run a command that can write to one folder alone.

    python confinement.py MEANS ROOM COPY CASE STOP COMMAND...

The command starts in COPY, which like its temporary folder is in ROOM. It is ended once the file STOP exists.
Neither of the two means needs root:

- `namespaces`: every mount is read-only, COPY stands in the place of CASE, and there is no network.
- `landlock`, for where namespaces are forbidden, as in Docker and on Ubuntu 24.04. It needs Linux 6.7.

This guards against a script's mistakes and assumptions, not against malice. It is a program of its own, with
the standard library alone, because a process with threads cannot enter a user namespace.
"""

import ctypes
import errno
import fcntl
import os
import re
import signal
import socket
import struct
import sys
import time
from contextlib import suppress
from pathlib import Path

MEANS = ("namespaces", "landlock")
libc = ctypes.CDLL(None, use_errno=True)

NEW_MOUNTS, NEW_HOSTNAME, NEW_IPC, NEW_USERS, NEW_PIDS, NEW_NETWORK = (
    1 << n for n in (17, 26, 27, 28, 29, 30)
)
READ_ONLY, REMOUNT, BIND, RECURSIVE, PRIVATE = (1 << n for n in (0, 5, 12, 14, 18))
# The architecture's audit number, `socket`, and the calls that Landlock does not govern: those that set a
# mode, owner, date or attribute, and those that leave the process group.
SYSTEM_CALLS = {
    "x86_64": (0xC000003E, 41,
        (*range(90, 95), 132, 188, 189, 190, 197, 198, 199, 235, 260, 261, 268, 280, 109, 112)),
    "aarch64": (0xC00000B7, 198, (5, 6, 7, 14, 15, 16, 52, 53, 54, 55, 88, 154, 157)),
}  # fmt: skip
# fchmodat2, setxattrat, removexattrat and file_setattr have one number everywhere.
NEWER_CALLS = (452, 463, 466, 469)


def call(name: str, *arguments: int | bytes | None) -> int:
    result = getattr(libc, name)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return int(result)


def mount(source: str, target: str, flags: int, kind: bytes | None = None) -> None:
    call("mount", os.fsencode(source), os.fsencode(target), kind, flags, None)


def remount(place: str, flags: int) -> None:
    """An ordinary user may not drop nosuid, nodev or noexec, whose bits are the same in `statvfs`."""
    mount("none", place, REMOUNT | BIND | flags | os.statvfs(place).f_flag & 0b1110)


def enter_namespaces() -> None:
    """The next child is the first process of its own set, and they all end with it."""
    spaces, user, group = (
        NEW_MOUNTS | NEW_HOSTNAME | NEW_IPC | NEW_PIDS | NEW_NETWORK,
        os.getuid(),
        os.getgid(),
    )
    try:
        call("unshare", spaces)
    except PermissionError:
        call("unshare", spaces | NEW_USERS)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def confine_by_mounts(room: str, copy: str, case: str) -> None:
    mount("none", "/", RECURSIVE | PRIVATE)
    for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
        place = os.fsdecode(re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), line.split()[4]))
        # What cannot be reached from here cannot be reached by the command.
        if os.path.exists(place):
            with suppress(OSError):
                remount(place, READ_ONLY)
            if not os.statvfs(place).f_flag & os.ST_RDONLY:
                raise OSError(f"{place} stays writable")
    for place in filter(os.path.isdir, ("/tmp", "/var/tmp", "/dev/shm")):
        _allow_new_files(place)
    mount(room, room, BIND)
    remount(room, 0)
    mount(copy, case, BIND)
    mount("proc", "/proc", READ_ONLY | 0b1110, b"proc")
    # MPI's launcher connects to its own host by name.
    socket.sethostname("localhost")
    with socket.socket() as interfaces:
        fcntl.ioctl(interfaces, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP


def _allow_new_files(place: str) -> None:
    """Cover a temporary folder with a private one, through which what was there can still be read."""
    covered = f"/proc/self/fd/{os.open(place, os.O_RDONLY)}"
    mount("tmpfs", place, 0, b"tmpfs")
    for entry in os.scandir(covered):
        with suppress(OSError):
            target = Path(place, entry.name)
            if entry.is_symlink():
                target.symlink_to(os.readlink(entry))
            else:
                target.mkdir() if entry.is_dir() else target.touch()
                mount(entry.path, str(target), BIND | RECURSIVE)


def confine_by_landlock(room: str) -> None:
    create, add_rule, restrict = 444, 445, 446
    if (version := call("syscall", create, None, 0, 1)) < 4:
        raise OSError("Landlock is older than that of Linux 6.7")
    # Every right over files but to run, read and list them; connecting by TCP; and sending signals out.
    write_file, changes, connect, signals = 0x4002, 0x7FF2, 0b10, 0b10 if version >= 6 else 0
    rules = call("syscall", create, struct.pack("QQQ", changes, connect, signals), 24, 0)
    devices = filter(os.path.exists, ("/dev/null", "/dev/zero", "/dev/full"))
    output = filter(os.path.isfile, ["/dev/stdout"])
    for place, rights in [(room, changes), *((file, write_file) for file in (*devices, *output))]:
        call("syscall", add_rule, rules, 1, struct.pack("=Qi", rights, os.open(place, os.O_PATH)), 0)
    # MPI listens on ports that the kernel picks. Services, such as ssh and Slurm, do not.
    low, high = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    for port in range(max(low, 10_000), high + 1):
        call("syscall", add_rule, rules, 2, struct.pack("QQ", connect, port), 0)
    call("syscall", restrict, rules, 0)
    # MPICH and Open MPI would share memory through files in /dev/shm.
    os.environ.update(MPIR_CVAR_NOLOCAL="1", UCX_TLS="self,sysv,tcp", OMPI_MCA_btl="self,tcp")


def filter_calls(skip_ungoverned: bool) -> None:
    """Refuse Unix stream sockets, through which a daemon such as Docker's would write for the command.

    The calls that Landlock does not govern succeed and do nothing, since `cp`, `sed` and `touch` make them.
    """
    architecture, make_socket, ungoverned = SYSTEM_CALLS[os.uname().machine]
    load, mask, equal, answer, allow, fail = 0x20, 0x54, 0x15, 0x06, 0x7FFF0000, 0x50000
    steps = [
        (load, 0, 0, 4),
        (equal, 1, 0, architecture),
        (answer, 0, 0, fail | errno.ENOSYS),
        (load, 0, 0, 0),
    ]
    for number in (*ungoverned, *NEWER_CALLS) if skip_ungoverned else ():
        steps += [(equal, 0, 1, number), (answer, 0, 0, fail | 0)]
    steps += [
        (equal, 0, 6, make_socket),
        (load, 0, 0, 16), (equal, 0, 4, socket.AF_UNIX),
        (load, 0, 0, 24), (mask, 0, 0, 0xF), (equal, 0, 1, socket.SOCK_STREAM),
        (answer, 0, 0, fail | errno.EACCES),
        (answer, 0, 0, allow),
    ]  # fmt: skip
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    call("prctl", 22, 2, struct.pack("HP", len(steps), ctypes.addressof(program)), 0, 0)  # PR_SET_SECCOMP


def drop_privileges() -> None:
    """Root keeps the first four capabilities, which are over files, and cannot mount or set the clock."""
    header, sets = struct.pack("Ii", 0x20080522, 0), ctypes.create_string_buffer(24)
    libc.capget(header, sets)
    kept = struct.unpack("6I", sets.raw)[1] & 0b1111
    call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))


def main(means: str, room: str, copy: str, case: str, stop: str, *command: str) -> int:
    parent, mounts = os.getppid(), means == "namespaces"
    if mounts:
        enter_namespaces()
    if not (child := os.fork()):
        call("prctl", 38, 1, 0, 0, 0)  # PR_SET_NO_NEW_PRIVS
        confine_by_mounts(room, copy, case) if mounts else confine_by_landlock(room)
        filter_calls(skip_ungoverned=not mounts)
        drop_privileges()
        os.chdir(copy)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvpe(command[0], command, {**os.environ, "PWD": copy})
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        if os.getppid() != parent:
            os.killpg(os.getpid(), signal.SIGKILL)
        if os.path.exists(stop):
            os.kill(child, signal.SIGKILL)
        time.sleep(0.02)
    code = os.waitstatus_to_exitcode(ended[1])
    return 0 if os.path.exists(stop) else code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
