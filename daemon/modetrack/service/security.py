"""Keys and tokens: making them, reading them, and refusing to face a network without them."""

import os
import re
import secrets
import stat
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from zmq.auth.certs import create_certificates

from modetrack.config import Config
from modetrack_sources import curve
from modetrack_sources.addresses import is_local
from modetrack_sources.errors import InputError

MIN_TOKEN_LENGTH = 16
DAEMON, CLIENTS, TOKEN = "daemon", "clients", "http_token"


@dataclass(frozen=True, slots=True, repr=False)
class Credentials:
    key_pair: tuple[bytes, bytes] | None
    client_keys: frozenset[bytes]
    token: bytes | None
    webhook_url: str | None


def load_credentials(config: Config) -> Credentials:
    _refuse_exposure(config)
    security, webhook_file = config.security, config.service.webhook_file
    return Credentials(
        curve.key_pair(_private(security.secret_key)) if security.secret_key else None,
        _client_keys(security.client_keys) if security.client_keys else frozenset(),
        _token(_private(security.http_token_file)) if security.http_token_file else None,
        _webhook_url(webhook_file, security.trusted_network) if webhook_file else None,
    )


def make_keys(folder: Path, clients: list[str]) -> list[Path]:
    """Make what is missing of the daemon's keys, its token and the clients' keys."""
    for name in clients:
        if not re.fullmatch(r"\w[\w.-]{0,99}", name) or name.lower() == DAEMON:
            raise InputError(f"{name!r} cannot name a client. Use letters, digits, - and _.")
    made: list[Path] = []
    umask = os.umask(0o077)  # a secret is never readable by others, not even for a moment
    try:
        (folder / CLIENTS).mkdir(parents=True, exist_ok=True)
        if not (folder / f"{DAEMON}.key_secret").exists():
            made += map(Path, create_certificates(folder, DAEMON))
        if not (folder / TOKEN).exists():
            (folder / TOKEN).write_text(secrets.token_urlsafe(32) + "\n")
            made.append(folder / TOKEN)
        for name in clients:
            admitted = folder / CLIENTS / f"{name}.key"
            if not admitted.exists():
                public, secret = map(Path, create_certificates(folder, name))
                made += [public.rename(admitted), secret]
    finally:
        os.umask(umask)
    return made


def _refuse_exposure(config: Config) -> None:
    service, security = config.service, config.security
    if security.trusted_network:
        return
    otherwise = "(see `modetrack keys`), or else trusted_network = true, under [security]."
    for endpoint in (service.listen, service.publish, *service.connect):
        if not is_local(endpoint) and not security.secret_key:
            raise InputError(
                f"{endpoint} is open to other computers. Set secret_key and client_keys {otherwise}"
            )
    if not is_local(service.http) and not security.http_token_file:
        raise InputError(
            f"{service.http} is open to other computers. Set http_token_file {otherwise}"
        )


def _private(path: Path) -> Path:
    if not path.is_file() or not os.access(path, os.R_OK):
        raise InputError(f"Cannot read {path}. Check its owner, or make it with `modetrack keys`.")
    # On Windows these bits are always set, and a folder's access list decides.
    if sys.platform != "win32" and path.stat().st_mode & stat.S_IRWXO:
        raise InputError(f"Every user of this computer can read {path}. Run chmod 600 on it.")
    return path


def _client_keys(folder: Path) -> frozenset[bytes]:
    if not folder.is_dir():
        raise InputError(f"client_keys names {folder}, which is not a folder of .key files.")
    return frozenset(map(curve.public_key, folder.glob("*.key")))


def _token(path: Path) -> bytes:
    token = path.read_bytes().strip()
    if len(token) < MIN_TOKEN_LENGTH:
        raise InputError(
            f"The token in {path} is too short. Use {MIN_TOKEN_LENGTH} characters or more."
        )
    return token


def _webhook_url(path: Path, trusted_network: bool) -> str:
    if not path.is_file():
        raise InputError("webhook_file names no file. Give it a file that holds the address.")
    url = _private(path).read_text(encoding="utf-8-sig", errors="replace").strip()
    try:
        parts = urlsplit(url)
        host = parts.netloc.rpartition("@")[2] + (":80" if parts.port is None else "")
        is_safe = is_local(host) or parts.scheme == "https" or trusted_network
        if not re.fullmatch(r"https?://[!-~]+", url):
            raise ValueError
    except (ValueError, InputError):  # its text may quote the address
        raise InputError(f"{path} must hold one address that starts with https://.") from None
    if not is_safe:
        raise InputError(
            f"The address in {path} is not encrypted. "
            "Use https://, or else set trusted_network = true, under [security]."
        )
    return url
