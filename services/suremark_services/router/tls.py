"""The router's certificate."""

import ssl
from dataclasses import dataclass
from typing import Self

import grpc

from suremark import files
from suremark.errors import SuremarkError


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
