"""One kube-apiserver and its etcd, on loopback, in a private folder."""

import ctypes
import json
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from ci_bot.kube.apiserver.protocol import SERVICE_RANGES, Order

_LONGEST_LOG_LINE = 300
_LOOPBACK = "127.0.0.1"
_SET_PARENT_DEATH_SIGNAL = 1

# These would call out, or would miss objects that only the real cluster has.
_DISABLED_PLUGINS = (
    "MutatingAdmissionWebhook",
    "ValidatingAdmissionWebhook",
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
    "--service-node-port-range=1-65535",
    "--egress-selector-config-file=egress.json",
)
# Off by default in these minor versions, but whoever uses their fields has switched them on.
_GATES = {"HPAScaleToZero": range(16, 37), "ImageVolume": range(31, 35)}
_FIRST_WITH_MUTATING_POLICIES = 32


class Instance:
    """Starts both programs and returns at once. `endpoint` says how to reach the server."""

    def __init__(self, folder: Path, order: Order, flags: Sequence[str] = ()) -> None:
        self._folder = folder
        # Collecting garbage less often takes a third off the start, and costs 100 MB.
        self._go_gc = "400" if order.short_lived else "50"
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self.started = time.monotonic()
        folder.mkdir(mode=0o700)
        port, token = _free_port(), secrets.token_hex(24)
        key, certificate = _self_signed()
        self.endpoint: dict[str, Any] = {"port": port, "token": token, "certificate": certificate}
        try:
            (folder / "tls.key").write_text(key)
            (folder / "tls.crt").write_text(certificate)
            (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
            (folder / "egress.json").write_text(json.dumps(_egress_to_nowhere()))
            (folder / "admission.json").write_text(json.dumps(_ADMISSION))
            self._spawn("etcd", [order.etcd, *_ETCD_FLAGS])
            own = [f"--secure-port={port}", *_flags_for(order)]
            self._spawn("kube-apiserver", [order.program, *own, *_SERVER_FLAGS, *flags])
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
                # etcd 3.4 starts on ARM64 only when told to.
                env={"GOGC": self._go_gc, "GOMEMLIMIT": "1GiB", "ETCD_UNSUPPORTED_ARCH": "arm64"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=_die_with_parent,
            )


def _flags_for(order: Order) -> list[str]:
    """A server refuses to start with a gate or a plugin that it does not know."""
    plugins = list(_DISABLED_PLUGINS)
    if order.emulates or order.minor >= _FIRST_WITH_MUTATING_POLICIES:
        plugins.append("MutatingAdmissionPolicy")
    flags = [
        f"--authorization-mode={'RBAC' if order.rbac else 'AlwaysAllow'}",
        f"--disable-admission-plugins={','.join(plugins)}",
        *(f"--feature-gates={gate}=true" for gate in _GATES if order.minor in _GATES[gate]),
    ]
    return [*flags, f"--emulated-version=1.{order.minor}"] if order.emulates else flags


def _die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((_LOOPBACK, 0))
        return int(probe.getsockname()[1])


def _egress_to_nowhere() -> dict[str, Any]:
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
