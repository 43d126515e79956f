"""Downloads files from NVIDIA's server of redistributable archives, or from the user's mirror of it.

A mirror's address may hold a password or a token in any of its parts, so messages name only its host.
"""

from __future__ import annotations

import base64
import http.client
import os
import re
import ssl
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO
from urllib.parse import SplitResult, quote, unquote, unquote_to_bytes, urlsplit

from fatwood import __version__
from fatwood.toolchain.install.failure import Kind
from fatwood.util import settings
from fatwood.util.errors import UsageError
from fatwood.util.redact import redact

_NVIDIA = "https://developer.download.nvidia.com/compute/cuda/redist"
_TIMEOUT = 30  # These seconds are for each wait on the server, and not for a whole file.
_ATTEMPTS = 3  # An attempt that gets further than all before it doesn't count.
_PAUSE = 0.3
_CHUNK = 1 << 18


class DownloadError(Exception):
    """A file could not be had. `is_transient` says whether another attempt may succeed."""

    def __init__(self, kind: Kind, detail: str, is_transient: bool = False) -> None:
        super().__init__(detail)
        self.kind = kind
        self.is_transient = is_transient


class Mirror:
    """The server or folder that FATWOOD_CUDA_MIRROR names, or else NVIDIA's own server."""

    def __init__(self) -> None:
        text = settings.CUDA_MIRROR.get() or _NVIDIA
        self._folder = _parse_folder(text)
        if self._folder:
            self.name = str(self._folder)
            return
        address = _parse_address(text)
        credentials, _, host = address.netloc.rpartition("@")
        self._address = address._replace(netloc=host, fragment="")
        self._opener = urllib.request.build_opener(_BasicAuth(self._address, credentials))
        self.name = host

    def download(self, name: str, path: Path, size: int | None, on_progress: Callable[[int], None]) -> None:
        """Write the mirror's file `name` to `path`, resuming it if it breaks off. `size` is its size, if known."""
        furthest = failures = 0
        with path.open("wb") as file:
            while True:
                try:
                    return self._append(name, file, size, on_progress)
                except DownloadError as error:
                    failures += file.tell() <= furthest
                    furthest = max(furthest, file.tell())
                    if not error.is_transient or failures == _ATTEMPTS:
                        raise DownloadError(error.kind, f"{name} at {self.name}: {error}") from None
                time.sleep(_PAUSE * failures)

    def _append(self, name: str, file: BinaryIO, size: int | None, on_progress: Callable[[int], None]) -> None:
        try:
            content, start, length = self._open(name, file.tell())
        except (OSError, http.client.HTTPException, ValueError) as error:
            raise _explain(error) from None
        with content:
            file.seek(start)
            file.truncate()
            expected = size or start + length
            while chunk := _read(content):
                file.write(chunk)
                if size and file.tell() > size:
                    raise DownloadError("damaged", f"it is longer than the manifest's {size} bytes")
                on_progress(file.tell())
        if file.tell() < expected:
            raise DownloadError("network", f"it broke off after {file.tell()} of {expected} bytes", is_transient=True)

    def _open(self, name: str, offset: int) -> tuple[BinaryIO, int, int]:
        """Ask for a file from `offset` on. Return the content, the offset that it does start at, and its length or 0."""
        if self._folder:  # urllib refuses the file of a Windows share.
            return (self._folder / name).open("rb"), 0, 0
        url = self._address._replace(path=f"{self._address.path.rstrip('/')}/{quote(name)}").geturl()
        request = urllib.request.Request(url, headers={"User-Agent": f"fatwood/{__version__}"})
        if offset:
            request.add_header("Range", f"bytes={offset}-")
        response = self._opener.open(request, timeout=_TIMEOUT)
        length = response.headers.get("Content-Length", "")
        start = offset if response.status == http.HTTPStatus.PARTIAL_CONTENT else 0  # A server may ignore the range.
        return response, start, int(length) if length.isdecimal() else 0


class _BasicAuth(urllib.request.BaseHandler):
    """Sends the address's credentials to the mirror, and not to another server to which the mirror redirects."""

    def __init__(self, mirror: SplitResult, credentials: str) -> None:
        self._origin = mirror[:2]
        self._credentials = credentials if ":" in credentials or not credentials else f"{credentials}:"

    def http_request(self, request: urllib.request.Request) -> urllib.request.Request:
        if self._credentials and urlsplit(request.full_url)[:2] == self._origin:
            encoded = base64.b64encode(unquote_to_bytes(self._credentials)).decode()
            request.add_unredirected_header("Authorization", f"Basic {encoded}")
        return request

    https_request = http_request


def _parse_folder(text: str) -> Path | None:
    """Return the folder that an absolute path or a `file:` address names."""
    if match := re.fullmatch(r"file:(?://(?:localhost)?(?=/))?(.*)", text, re.IGNORECASE):
        text = unquote(match[1])
        if os.name == "nt":  # What is left is a drive after any slashes, or a share as //server/share.
            text = re.sub(r"^/+(?=[A-Za-z]:)|^/(?=//)", "", text)
        elif text.startswith("//"):
            return None
    folder = Path(os.path.expanduser(text))
    return folder if folder.is_absolute() and "://" not in text else None


def _parse_address(text: str) -> SplitResult:
    try:
        address = urlsplit(text)
        is_server = address.scheme in ("http", "https") and bool(address.hostname) and address.port != 0
        # An `@` after the host shows that a password has a character which ends the host, such as `/`.
        is_whole = "@" not in "".join(address[2:]) and re.fullmatch(r"[!-~]+", text)
        if is_server and is_whole:
            return address
    except ValueError:
        pass
    raise UsageError(
        f"{settings.CUDA_MIRROR.name} must be an http:// or https:// address, or the absolute path of a folder. "
        "In an address, write spaces and a password's special characters with percent signs, as %2F for a slash."
    )


def _read(response: BinaryIO) -> bytes:
    try:
        return response.read(_CHUNK)
    except (OSError, http.client.HTTPException) as error:
        raise _explain(error) from None


def _explain(error: Exception) -> DownloadError:
    if isinstance(error, urllib.error.HTTPError):
        error.close()
        kind: Kind = "absent" if error.code in (404, 410) else "network"
        return DownloadError(kind, f"HTTP status {error.code}", is_transient=error.code >= 500 or error.code == 429)
    cause = error.reason if isinstance(error, urllib.error.URLError) else error
    if isinstance(cause, ssl.SSLCertVerificationError):
        return DownloadError("certificate", cause.verify_message)
    if isinstance(cause, (FileNotFoundError, NotADirectoryError)):
        return DownloadError("absent", "there is no such file")
    if isinstance(cause, (ValueError, http.client.InvalidURL)):  # Its text would quote the address.
        return DownloadError("network", "the address of a proxy or a redirection is not valid")
    # A firewall that drops the connection would only make the user wait again.
    is_unreachable = isinstance(error, urllib.error.URLError) and isinstance(cause, TimeoutError)
    return DownloadError("network", redact(getattr(cause, "strerror", None) or str(cause)), not is_unreachable)
