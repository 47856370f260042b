"""Storage on S3, or any store that speaks its protocol and honours conditional writes."""

import base64
import hashlib
import posixpath
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache, partial
from typing import Any, BinaryIO, TypeVar

import boto3
import urllib3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    IncompleteReadError,
    NoCredentialsError,
    ParamValidationError,
    ResponseStreamingError,
)
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt

from suremark.errors import Missing, SuremarkError, Taken, Unreachable
from suremark.files.patience import patiently

CONNECTIONS = 32
CONFLICT_TRIES = 5
BODY_TRIES = 3
CUT_SHORT = (IncompleteReadError, ResponseStreamingError)
# Refusals that any other request would meet too. The rest of those with a status in the 400s are about one object.
STORE_STATUSES = {401, 407, 408, 429}
STORE_CODES = {
    *("AccountProblem", "AllAccessDisabled", "AuthorizationHeaderMalformed", "ExpiredToken", "InvalidAccessKeyId"),
    *("IllegalLocationConstraintException", "InvalidRegion", "InvalidToken", "InvalidTokenId", "RequestTimeout"),
    *("RequestTimeTooSkewed", "SignatureDoesNotMatch", "TokenRefreshRequired"),
}

T = TypeVar("T")

_creating_client = threading.Lock()


@contextmanager
def reading(location: str) -> Iterator[BinaryIO]:
    """A copy in a file that has no name, so that memory stays flat and a crash leaves no student work behind."""
    with tempfile.TemporaryFile() as file:

        def download() -> None:
            file.seek(0)
            file.truncate()
            shutil.copyfileobj(_client().get_object(**_address(location))["Body"], file)

        _ask("read", location, download)
        file.seek(0)
        yield file


def read(location: str, most: int) -> bytes:
    def download() -> bytes:
        reply = _client().get_object(**_address(location))
        with closing(reply["Body"]) as body:  # only a read to the end checks that nothing was lost on the way
            return bytes(body.read(most if 0 < most < reply["ContentLength"] else None))

    def look() -> bytes:
        """The answer to a HEAD has no error code, and so could not tell expired credentials from one bad object."""
        try:
            _client().get_object(**_address(location), Range="bytes=0-0")["Body"].read()
        except ClientError as error:
            if _status(error) != 416:  # an empty object has no first byte
                raise
        return b""

    return _ask("read", location, download if most else look)


def listing(location: str) -> dict[str, bool]:
    """Where a key has a doubled slash, the folder between the two has no name. Its files are listed as `/NAME`."""
    folder = _folder(location)
    found = _ask("list", location, partial(_keys, **folder, Delimiter="/"))
    if found.get(folder["Prefix"]):
        nameless = _ask("list", location, partial(_keys, Bucket=folder["Bucket"], Prefix=f"{folder['Prefix']}/"))
        found |= {key: False for key in nameless if not key.endswith("/")}
    return {key[len(folder["Prefix"]) :]: is_prefix for key, is_prefix in found.items()}


def is_folder(location: str) -> bool:
    return bool(
        _ask("list", location, lambda: _client().list_objects_v2(**_folder(location), MaxKeys=1)).get("Contents")
    )


def canonical(location: str) -> str:
    return "s3://{Bucket}/{Key}".format(**_address(location))


def check_replaceable(location: str) -> None:
    if location.endswith("/") or not _address(location)["Key"]:
        raise SuremarkError(f"{location} is a folder. Name a file.")


@contextmanager
def writing(location: str, replace: bool, mode: int) -> Iterator[BinaryIO]:
    """An object has no mode: the bucket's policy says who may read it."""
    check_replaceable(location)
    with tempfile.TemporaryFile() as file:

        def upload() -> None:
            with open(file.fileno(), "rb", closefd=False) as view:  # boto3 closes what it is given, even on failure
                view.seek(0)
                if replace:
                    _client().upload_fileobj(view, **_address(location))
                else:
                    _create(location, view.read())

        yield file
        file.flush()
        _ask("write", location, upload)


def remove_folder(location: str) -> None:
    folder = _folder(location)
    for key in _ask("list", location, partial(_keys, **folder)):
        _ask("remove", location, partial(_client().delete_object, Bucket=folder["Bucket"], Key=key))


def _keys(**query: str) -> dict[str, bool]:
    """Each key, and whether it is only the prefix of others."""
    found: dict[str, bool] = {}
    for page in _client().get_paginator("list_objects_v2").paginate(**query):
        found |= {entry["Key"]: False for entry in page.get("Contents", ())}
        found |= {entry["Prefix"][:-1]: True for entry in page.get("CommonPrefixes", ())}
    return found


def _create(location: str, data: bytes) -> None:
    for attempt in range(CONFLICT_TRIES):
        try:
            _client().put_object(**_address(location), Body=data, IfNoneMatch="*")
            return
        except ClientError as error:
            if _status(error) == 409 and attempt + 1 < CONFLICT_TRIES:  # a rival's write is in flight, and may fail
                time.sleep(0.1 * 2**attempt)
                continue
            if _status(error) != 412:
                raise
            # If the reply to our own write was lost, boto3 sent it again and met our own object.
            if error.response["ResponseMetadata"].get("RetryAttempts") and read(location, -1) == data:
                return
            raise Taken(f"{location} already exists.") from None


def _client() -> Any:
    with _creating_client:  # a client may be shared between threads, but making one is not safe
        return _new_client()


@cache
def _new_client() -> Any:
    config = Config(
        max_pool_connections=CONNECTIONS,
        connect_timeout=5,
        read_timeout=30,
        retries={"mode": "standard"},
        request_checksum_calculation="when_required",  # some compatible stores refuse the newer checksums
        response_checksum_validation="when_required",
    )
    client = boto3.session.Session().client("s3", config=config)
    for operation in ("PutObject", "UploadPart"):
        client.meta.events.register(f"before-call.s3.{operation}", _add_md5)
    return client


def _add_md5(params: dict[str, Any], **_: Any) -> None:
    """A bucket with Object Lock refuses a write that has no checksum, and MD5 is the one that every store takes."""
    body, digest = params["body"], hashlib.md5(usedforsecurity=False)
    while chunk := body.read(2**20):
        digest.update(chunk)
    body.seek(0)
    params["headers"]["Content-MD5"] = base64.b64encode(digest.digest()).decode()


def _address(location: str) -> dict[str, str]:
    bucket, _, key = location.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": posixpath.normpath(f"/{key}").lstrip("/")}


def _folder(location: str) -> dict[str, str]:
    address = _address(location)
    return {"Bucket": address["Bucket"], "Prefix": address["Key"] and f"{address['Key']}/"}


def _status(error: ClientError) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])


def _ask(verb: str, location: str, request: Callable[[], T]) -> T:
    """boto3 tries a request again by itself, but not once its body has begun to arrive."""

    def explained() -> T:
        with _explained(verb, location):
            tries = Retrying(
                retry=retry_if_exception_type(CUT_SHORT), stop=stop_after_attempt(BODY_TRIES), reraise=True
            )
            return tries(request)

    return patiently(explained)


@contextmanager
def _explained(verb: str, location: str) -> Iterator[None]:
    cannot = f"Cannot {verb} {location}"
    try:
        yield
    except ClientError as error:
        code, status = error.response["Error"].get("Code"), _status(error)
        if not 400 <= status < 500 or status in STORE_STATUSES or code in STORE_CODES:
            raise Unreachable(f"{cannot}: S3 answered {code}. Check the credentials and the endpoint.") from None
        if code == "NoSuchBucket":
            raise SuremarkError(f"{cannot}: the bucket does not exist. Create it, or check its name.") from None
        if status == 404:
            raise Missing(f"{location} does not exist. Check the path.") from None
        if code == "InvalidObjectState":
            raise SuremarkError(f"{cannot}: the object is archived. Restore it first.") from None
        if status == 403:
            raise SuremarkError(f"{cannot}: access is denied. Check the credentials' permissions.") from None
        raise SuremarkError(f"{cannot}: S3 answered {code}. Check its name, and the endpoint.") from None
    except CUT_SHORT:  # the store answered each time
        raise SuremarkError(f"{cannot}: it was cut short {BODY_TRIES} times. Upload it again.") from None
    except NoCredentialsError:
        raise Unreachable(f"{cannot}: there are no AWS credentials. Set AWS_PROFILE, or the access keys.") from None
    except ParamValidationError:
        raise SuremarkError(f"{cannot}: write it as s3://bucket/key.") from None
    except (BotoCoreError, Boto3Error, urllib3.exceptions.HTTPError) as error:
        raise Unreachable(f"{cannot}: {error}. Check AWS_ENDPOINT_URL and the connection.") from None
