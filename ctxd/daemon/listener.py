"""The TCP listener for network callers, and the rules that it must meet before it opens."""

import ipaddress
import re
from pathlib import Path
from typing import NamedTuple

import grpc

from ctxd.errors import FailedPrecondition, InvalidArgument


class Listener(NamedTuple):
    # HOST:PORT. Port 0 takes a free one.
    address: str
    certificate: Path | None = None
    key: Path | None = None
    client_ca: Path | None = None
    behind_proxy: bool = False

    def check(self) -> None:
        match = re.fullmatch(r"(\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9.-]+):([0-9]{1,5})", self.address)
        # gRPC would read "unix:80" as the path of a socket.
        if not match or int(match[2]) > 65535 or match[1].startswith(("unix", "vsock")):
            problem = "--listen takes HOST:PORT, such as 127.0.0.1:7411 or [::]:7411."
            raise InvalidArgument("INVALID_ADDRESS", problem)
        if self.certificate or self.key or self.client_ca:
            self._check_files()
        elif not (self.behind_proxy or _is_loopback(match[1])):
            problem = (
                f"{self.address} is beyond loopback, so it needs TLS."
                " Give --tls-cert and --tls-key, or --behind-proxy if a proxy ends TLS."
            )
            raise FailedPrecondition("TLS_REQUIRED", problem)

    def bind(self, server: grpc.aio.Server) -> str:
        """Returns the address, with the port that it got."""
        try:
            if self.certificate and self.key:
                credentials = grpc.ssl_server_credentials(
                    [(self.key.read_bytes(), self.certificate.read_bytes())],
                    self.client_ca.read_bytes() if self.client_ca else None,
                    require_client_auth=bool(self.client_ca),
                )
                port = server.add_secure_port(self.address, credentials)
            else:
                port = server.add_insecure_port(self.address)
        except RuntimeError:
            problem = f"Cannot listen on {self.address}: it is in use, or is not this machine's."
            raise FailedPrecondition("CANNOT_LISTEN", problem) from None
        return f"{self.address.rpartition(':')[0]}:{port}"

    def _check_files(self) -> None:
        """gRPC would only say that it could not bind."""
        import ssl

        if not (self.certificate and self.key):
            raise InvalidArgument("INVALID_TLS", "TLS needs both --tls-cert and --tls-key.")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        problem = f"{self.certificate} and {self.key} must be a PEM certificate and its plain key"
        try:
            context.load_cert_chain(self.certificate, self.key, password="")
            if self.client_ca:
                problem = f"{self.client_ca} must hold PEM certificates"
                context.load_verify_locations(self.client_ca)
        except OSError as error:
            raise InvalidArgument("INVALID_TLS", f"{problem}: {error.strerror}.") from None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
