"""Storage on S3, or any store that speaks its protocol and honours conditional writes."""

import posixpath
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, BinaryIO

import boto3
import urllib3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, ParamValidationError

from suremark.errors import Missing, SuremarkError, Taken, Unreachable

CONNECTIONS = 32
CONFLICT_TRIES = 5

_creating_client = threading.Lock()


@contextmanager
def reading(location: str) -> Iterator[BinaryIO]:
    """A copy in a file that has no name, so that memory stays flat and a crash leaves no student work behind."""
    with tempfile.TemporaryFile() as file:
        with _explained("read", location):
            shutil.copyfileobj(_client().get_object(**_address(location))["Body"], file)
        file.seek(0)
        yield file


def read(location: str, most: int) -> bytes:
    with _explained("read", location):
        if most == 0:
            _client().head_object(**_address(location))
            return b""
        reply = _client().get_object(**_address(location))
        try:  # only a read to the end checks that nothing was lost on the way
            return bytes(reply["Body"].read(most if 0 < most < reply["ContentLength"] else None))
        finally:
            reply["Body"].close()


def listing(location: str) -> dict[str, bool]:
    folder, found = _folder(location), dict[str, bool]()
    with _explained("list", location):
        for page in _client().get_paginator("list_objects_v2").paginate(**folder, Delimiter="/"):
            found |= {entry["Key"]: False for entry in page.get("Contents", ())}
            found |= {entry["Prefix"][:-1]: True for entry in page.get("CommonPrefixes", ())}
    return {key[len(folder["Prefix"]) :]: is_prefix for key, is_prefix in found.items()}


def is_folder(location: str) -> bool:
    with _explained("list", location):
        return bool(_client().list_objects_v2(**_folder(location), MaxKeys=1).get("Contents"))


def canonical(location: str) -> str:
    return "s3://{Bucket}/{Key}".format(**_address(location))


@contextmanager
def writing(location: str, replace: bool) -> Iterator[BinaryIO]:
    if location.endswith("/") or not _address(location)["Key"]:
        raise SuremarkError(f"{location} is a folder. Name a file.")
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        with _explained("write", location):
            if replace:
                _client().upload_fileobj(file, **_address(location))
            else:
                _create(location, file.read())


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
    return boto3.session.Session().client("s3", config=config)


def _address(location: str) -> dict[str, str]:
    bucket, _, key = location.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": posixpath.normpath(f"/{key}").lstrip("/")}


def _folder(location: str) -> dict[str, str]:
    address = _address(location)
    return {"Bucket": address["Bucket"], "Prefix": address["Key"] and f"{address['Key']}/"}


def _status(error: ClientError) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])


@contextmanager
def _explained(verb: str, location: str) -> Iterator[None]:
    cannot = f"Cannot {verb} {location}"
    try:
        yield
    except ClientError as error:
        code = error.response["Error"].get("Code")
        if code == "NoSuchBucket":
            raise SuremarkError(f"{cannot}: the bucket does not exist. Create it, or check its name.") from None
        if _status(error) == 404:
            raise Missing(f"{location} does not exist. Check the path.") from None
        if code == "AccessDenied" or code == "403":
            raise SuremarkError(f"{cannot}: access is denied. Check the credentials' permissions.") from None
        raise Unreachable(f"{cannot}: S3 answered {code}. Check the credentials and the endpoint.") from None
    except NoCredentialsError:
        raise Unreachable(f"{cannot}: there are no AWS credentials. Set AWS_PROFILE, or the access keys.") from None
    except ParamValidationError:
        raise SuremarkError(f"{cannot}: write it as s3://bucket/key.") from None
    except (BotoCoreError, Boto3Error, urllib3.exceptions.HTTPError) as error:
        raise Unreachable(f"{cannot}: {error}. Check AWS_ENDPOINT_URL and the connection.") from None
