"""Connection options: server addresses, TLS and token."""

import ipaddress
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

DEFAULT_ADDRESS = "127.0.0.1:7456"


@dataclass(frozen=True)
class Tls:
    """TLS settings. Each new connection rereads the PEM files, so they can be rotated in place."""

    ca_file: str | Path | None = None
    """CA certificates that verify the server. Defaults to gRPC's root certificates."""
    cert_file: str | Path | None = None
    key_file: str | Path | None = None
    server_name: str | None = None
    """The name expected in the server's certificate. Defaults to the host of the address."""

    def __post_init__(self) -> None:
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError(
                f"Tls has cert_file={self.cert_file!r} and key_file={self.key_file!r}; "
                "set both or neither"
            )

    def read_pem_files(self) -> list[bytes | None]:
        """Returns the contents of `ca_file`, `key_file` and `cert_file`; None for each unset."""
        files = (self.ca_file, self.key_file, self.cert_file)
        return [Path(file).read_bytes() if file else None for file in files]


@dataclass(frozen=True)
class Options:
    addresses: list[str]
    tls: Tls | None
    token: str | None = field(repr=False)
    insecure: bool

    def __post_init__(self) -> None:
        if not self.addresses:
            raise ValueError(f"address is empty; specify HOST:PORT, such as {DEFAULT_ADDRESS}")
        if self.token and not re.fullmatch("[!-~]+", self.token):
            raise ValueError(
                "token contains an invalid character; use printable ASCII without whitespace"
            )
        for address in self.addresses:
            if error := self.find_address_error(address):
                raise ValueError(error)
        if self.tls:
            self.tls.read_pem_files()

    def find_address_error(self, address: str) -> str | None:
        """Returns an error message if `address` is malformed or would expose the token."""
        if not re.fullmatch(r"unix:/.*|([\w.-]+|\[[\da-fA-F:.]+\]):\d{1,5}", address, re.ASCII):
            return (
                f"server address {address!r} is invalid; use HOST:PORT, such as {DEFAULT_ADDRESS}"
            )
        if self.token and not (self.tls or self.insecure or is_loopback(address)):
            return f"token would be sent to {address!r} unencrypted; set tls or insecure=True"
        return None


def split_addresses(text: str) -> list[str]:
    return text.replace(",", " ").split()


def is_loopback(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return address.startswith("unix:/") or host.lower() == "localhost"


def read_tls_from_environment() -> Tls | None:
    values = [os.environ.get(f"ALLOT_TLS_{name}") for name in ("CA", "CERT", "KEY", "SERVER_NAME")]
    tls_setting = os.environ.get("ALLOT_TLS", "").lower()
    enabled = tls_setting not in ("false", "0", "no", "off") if tls_setting else any(values)
    return Tls(*values) if enabled else None


def read_token_from_environment() -> str:
    file = os.environ.get("ALLOT_TOKEN_FILE")
    return (Path(file).read_text() if file else os.environ.get("ALLOT_TOKEN", "")).strip()
