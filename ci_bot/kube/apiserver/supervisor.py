"""The process that owns the servers, and removes them once its standard input closes.

    python -m ci_bot.kube.apiserver.supervisor FOLDER ETCD KUBE_APISERVER

Each server is a kube-apiserver and its etcd, on loopback, in a private folder.

Standard input is a socket. Each message on it names a Kubernetes version whose server is wanted.
A message that carries a socket asks for a lease: when the server is free, its endpoint is written
there as a line of JSON. A holder that closes the lease without saying that it left the server
empty has ended badly, and the server is replaced.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import secrets
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from ci_bot.core.objects import Json
from ci_bot.kube.apiserver.server import (
    FOLDER_PREFIX,
    LEFT_EMPTY,
    MESSAGE_BYTES,
    SERVICE_RANGES,
    WITH_RBAC,
)

_LONGEST_LOG_LINE = 300
_LOOPBACK = "127.0.0.1"
_SET_PARENT_DEATH_SIGNAL = 1

# These would call out, or would miss objects that only the real cluster has.
_DISABLED_PLUGINS = (
    "MutatingAdmissionWebhook",
    "ValidatingAdmissionWebhook",
    "MutatingAdmissionPolicy",
    "NamespaceLifecycle",
    "ServiceAccount",
    "Priority",
    "RuntimeClass",
    "PersistentVolumeClaimResize",
    "DefaultStorageClass",
    "DefaultIngressClass",
    "StorageObjectInUseProtection",
)

# Pod Security fails for a pod whose Namespace is not stored, so it judges only other users' pods.
_POD_SECURITY = {
    "apiVersion": "pod-security.admission.config.k8s.io/v1",
    "kind": "PodSecurityConfiguration",
    "exemptions": {"usernames": ["admin"]},
}
_ADMISSION = {
    "apiVersion": "apiserver.config.k8s.io/v1",
    "kind": "AdmissionConfiguration",
    "plugins": [{"name": "PodSecurity", "configuration": _POD_SECURITY}],
}

# Sockets are named from the working folder, since a socket's path has a short limit.
_ETCD_FLAGS = (
    "--data-dir=etcd",
    "--unsafe-no-fsync",
    "--heartbeat-interval=10",
    "--election-timeout=50",
    "--listen-client-urls=unix://client.sock:1",
    "--advertise-client-urls=unix://client.sock:1",
    "--listen-peer-urls=unix://peer.sock:2",
    "--initial-advertise-peer-urls=unix://peer.sock:2",
    "--initial-cluster=default=unix://peer.sock:2",
)
_SERVER_FLAGS = (
    "--etcd-servers=unix://client.sock:1",
    f"--bind-address={_LOOPBACK}",
    f"--advertise-address={_LOOPBACK}",
    "--endpoint-reconciler-type=none",
    "--tls-cert-file=tls.crt",
    "--tls-private-key-file=tls.key",
    "--service-account-key-file=tls.key",
    "--service-account-signing-key-file=tls.key",
    "--service-account-issuer=https://localhost",
    "--token-auth-file=tokens.csv",
    "--admission-control-config-file=admission.json",
    "--anonymous-auth=false",
    "--allow-privileged",
    "--enable-priority-and-fairness=false",
    "--profiling=false",
    "--watch-cache=false",
    f"--service-cluster-ip-range={','.join(map(str, SERVICE_RANGES.values()))}",
    # Off by default, but whoever uses these fields has switched them on.
    "--feature-gates=HPAScaleToZero=true,ImageVolume=true",
    "--service-node-port-range=1-65535",
    "--egress-selector-config-file=egress.json",
    f"--disable-admission-plugins={','.join(_DISABLED_PLUGINS)}",
)
_TICK_SECONDS = 0.25
# A server that dies sooner is not started again until someone asks for it.
_STEADY_SECONDS = 30


class Instance:
    """Starts both programs and returns at once. `endpoint` says how to reach the server."""

    def __init__(
        self, folder: Path, etcd: str, server: str, flags: Sequence[str] = (), rbac: bool = False
    ) -> None:
        self._folder = folder
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self.started = time.monotonic()
        folder.mkdir(mode=0o700)
        port, token = _free_port(), secrets.token_hex(24)
        key, certificate = _self_signed()
        self.endpoint: Json = {"port": port, "token": token, "certificate": certificate}
        try:
            (folder / "tls.key").write_text(key)
            (folder / "tls.crt").write_text(certificate)
            (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
            (folder / "egress.json").write_text(json.dumps(_egress_to_nowhere()))
            (folder / "admission.json").write_text(json.dumps(_ADMISSION))
            self._spawn("etcd", [etcd, *_ETCD_FLAGS])
            # The server adds up repeated modes, so this one cannot be a default to override.
            mode = f"--authorization-mode={'RBAC' if rbac else 'AlwaysAllow'}"
            own = [f"--secure-port={port}", mode]
            self._spawn("kube-apiserver", [server, *own, *_SERVER_FLAGS, *flags])
        except OSError:
            self.stop()
            raise

    def failure(self) -> str | None:
        """Why it no longer runs, or None while it does."""
        for name, process in self._processes.items():
            if process.poll() is not None:
                return f"{name} ended with status {process.returncode}"
        return None

    def last_words(self) -> str:
        """The end of the log. Only safe to show if the server was never sent an object."""
        for name, process in self._processes.items():
            if process.poll() is not None:
                log = (self._folder / f"{name}.log").read_text(errors="replace")
                return log.strip().rpartition("\n")[2][-_LONGEST_LOG_LINE:]
        return ""

    def stop(self) -> None:
        for process in self._processes.values():
            process.kill()
        for process in self._processes.values():
            process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _spawn(self, name: str, command: list[str]) -> None:
        with (self._folder / f"{name}.log").open("wb") as log:
            self._processes[name] = subprocess.Popen(
                command,
                cwd=self._folder,
                # Collecting garbage less often takes a third off the start.
                # etcd 3.4 starts on ARM64 only when told to.
                env={"GOGC": "300", "GOMEMLIMIT": "1GiB", "ETCD_UNSUPPORTED_ARCH": "arm64"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=_die_with_parent,
            )


def _die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((_LOOPBACK, 0))
        return int(probe.getsockname()[1])


def _egress_to_nowhere() -> Json:
    """Whatever the server tries to call, it must go through a socket that does not exist."""
    connection = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": "nowhere.sock"}}}
    return {
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [
            {"name": name, "connection": connection} for name in ("cluster", "controlplane")
        ],
    }


def _self_signed() -> tuple[str, str]:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "ci-bot")])
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=3650))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(_LOOPBACK))]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    return private.decode(), certificate.public_bytes(pem).decode()


class _Slot:
    """The server of one Kubernetes version, and those who want it."""

    def __init__(self, folder: Path, etcd: str, server: str, version: str) -> None:
        flags = [f"--emulated-version={version.removesuffix(WITH_RBAC)}"]
        self._arguments = (folder, etcd, server, flags, version.endswith(WITH_RBAC))
        self._instance: Instance | None = None
        self._used = False
        self.holder: socket.socket | None = None
        self.waiting: deque[socket.socket] = deque()

    def start(self) -> Json:
        """The endpoint, or why there is none."""
        try:
            self._instance = self._instance or Instance(*self._arguments)
        except OSError as error:
            return {"error": str(error)}
        return self._instance.endpoint

    def stop(self) -> None:
        if self._instance:
            self._instance.stop()
        self._instance, self._used = None, False

    def end_lease(self, holder: socket.socket) -> None:
        try:
            left_empty = holder.recv(MESSAGE_BYTES) == LEFT_EMPTY
        except OSError:
            left_empty = False
        holder.close()
        self.holder, self._used = None, True
        if not left_empty:
            self.stop()
            self.start()

    def tend(self) -> None:
        if self._instance and (failure := self._instance.failure()):
            steady = self._used or time.monotonic() - self._instance.started > _STEADY_SECONDS
            if self.holder:
                _tell(self.holder, {"error": failure, "log": self._instance.last_words()})
                self.holder.close()
                self.holder = None
            self.stop()
            if steady:
                self.start()
        while self.waiting and not self.holder:
            lease, answer = self.waiting.popleft(), self.start()
            if _tell(lease, answer) and self._instance:
                self.holder = lease
            else:
                lease.close()


def _tell(lease: socket.socket, message: Json) -> bool:
    try:
        lease.sendall(json.dumps(message).encode() + b"\n")
    except OSError:
        return False
    return True


def _serve(slots: dict[str, _Slot], folder: Path, etcd: str, server: str) -> None:
    control = socket.socket(fileno=sys.stdin.fileno())
    while True:
        holders = {slot.holder: slot for slot in slots.values() if slot.holder}
        readable, _, _ = select.select([control, *holders], [], [], _TICK_SECONDS)
        if control in readable:
            message, leases, _, _ = socket.recv_fds(control, MESSAGE_BYTES, 1)
            if not (version := message.decode().strip()):
                return
            slot = slots.setdefault(version, _Slot(folder / version, etcd, server, version))
            slot.waiting.extend(socket.socket(fileno=lease) for lease in leases)
            slot.start()
        for holder in holders.keys() & readable:
            holders[holder].end_lease(holder)
        for slot in slots.values():
            slot.tend()


def _lock(folder: Path) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _remove_abandoned(parent: Path) -> None:
    """Remove what is left of supervisors that were killed together with their owners."""
    for folder in parent.glob(f"{FOLDER_PREFIX}*"):
        with contextlib.suppress(OSError):
            # An empty folder may be one whose supervisor is about to lock it.
            if folder.lstat().st_uid == os.getuid() and any(folder.iterdir()):
                os.close(_lock(folder))
                shutil.rmtree(folder)


def _supervise(folder: Path, etcd: str, server: str) -> None:
    endings = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    for ending in endings:
        signal.signal(ending, lambda *_: sys.exit())
    slots: dict[str, _Slot] = {}
    folder.mkdir(mode=0o700)
    try:
        _lock(folder)
        _remove_abandoned(folder.parent)
        _serve(slots, folder, etcd, server)
    finally:
        for ending in endings:
            signal.signal(ending, signal.SIG_IGN)
        for slot in slots.values():
            slot.stop()
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _supervise(Path(sys.argv[1]), *sys.argv[2:])
