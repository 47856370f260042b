"""Who may call: vendors' API keys, stored hashed, and the router's certificate."""

import hashlib
import logging
import secrets
import ssl
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import grpc
import yaml
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from suremark import files
from suremark.errors import Missing, SuremarkError

log = logging.getLogger(__name__)


class Key(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    vendor: str = Field(min_length=1)
    sha256: str = Field(pattern="^[0-9a-f]{64}$")  # a key is 256 random bits, so it needs no slow hash
    items: list[str] | None = None  # None allows every item


@dataclass(frozen=True)
class Caller:
    name: str  # the vendor or, where there are no keys, the connection
    items: frozenset[str] | None = None

    def may_score(self, item: str) -> bool:
        return self.items is None or item in self.items


class Keys:
    """A keys file, as it last stood when it could be read."""

    def __init__(self, location: str) -> None:
        self._location, self._problem = location, ""
        self._callers = _callers(read_keys(location))

    def refresh(self) -> None:
        try:
            self._callers, self._problem = _callers(read_keys(self._location)), ""
        except SuremarkError as error:
            if self._problem != str(error):
                log.error("Keeping the keys already known. %s", error)
            self._problem = str(error)

    def caller(self, key: str) -> Caller | None:
        return self._callers.get(_hashed(key))


def read_keys(location: str) -> list[Key]:
    try:
        entries = yaml.load(files.read(location), yaml.BaseLoader)  # so that the item 007 stays a name
        return TypeAdapter(list[Key]).validate_python(entries or [])
    except (ValueError, yaml.YAMLError):  # their messages would quote a key that was pasted in by mistake
        raise SuremarkError(
            f"{location} is not a keys file: a list of vendor, sha256 and items. Write it with `suremark keys add`."
        ) from None


def add_key(location: str, vendor: str, items: Sequence[str]) -> str:
    """Make a key, store its hash, and return it."""
    if not vendor.strip():
        raise SuremarkError("The vendor's name is empty. Give one.")
    try:
        keys = read_keys(location)
    except Missing:
        keys = []
    key = f"sm_{secrets.token_urlsafe(32)}"
    _write(location, [*keys, Key(vendor=vendor, sha256=_hashed(key), items=list(items) or None)])
    return key


def revoke_keys(location: str, vendor: str, keep_newest: bool) -> int:
    keys = read_keys(location)
    theirs = [key for key in keys if key.vendor == vendor]
    if not theirs:
        raise SuremarkError(f"{location} has no key for {vendor}. Check `suremark keys list`.")
    revoked = theirs[:-1] if keep_newest else theirs
    _write(location, [key for key in keys if key not in revoked])
    return len(revoked)


@dataclass(frozen=True)
class Tls:
    """PEM files. With `client_ca`, callers must show a certificate that it signed."""

    certificate: str
    key: str
    client_ca: str | None = None

    @classmethod
    def of(cls, certificate: str | None, key: str | None, client_ca: str | None) -> Self | None:
        if certificate and key:
            return cls(certificate, key, client_ca)
        if certificate or key or client_ca:
            raise SuremarkError("TLS needs both --tls-cert and --tls-key.")
        return None

    def credentials(self) -> grpc.ServerCredentials:
        """The files are read again for each new connection, so a renewed certificate needs no restart."""

        def renewed() -> grpc.ServerCertificateConfiguration | None:
            try:
                return self._read()
            except SuremarkError:  # they are being replaced; the last good ones stay in use
                return None

        return grpc.dynamic_ssl_server_credentials(self._read(), renewed, bool(self.client_ca))  # type: ignore[arg-type]

    def _read(self) -> grpc.ServerCertificateConfiguration:
        try:
            check = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            check.load_cert_chain(self.certificate, self.key, password="")
            if self.client_ca:
                check.load_verify_locations(self.client_ca)
        except OSError as error:
            raise SuremarkError(
                f"Cannot use the TLS files ({error.strerror}). Give a PEM certificate and its own unencrypted key."
            ) from None
        pair = (files.read(self.key), files.read(self.certificate))
        return grpc.ssl_server_certificate_configuration([pair], files.read(self.client_ca) if self.client_ca else None)


def _callers(keys: Iterable[Key]) -> dict[str, Caller]:
    return {key.sha256: Caller(key.vendor, None if key.items is None else frozenset(key.items)) for key in keys}


def _hashed(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def _write(location: str, keys: Iterable[Key]) -> None:
    entries = [key.model_dump(exclude_none=True) for key in keys]
    files.write(location, yaml.safe_dump(entries, sort_keys=False).encode())
