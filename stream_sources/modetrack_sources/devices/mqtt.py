"""One topic of an MQTT broker, through paho."""

import ssl
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from modetrack_sources.devices.link import BATCH_S, Link, Tell
from modetrack_sources.errors import InputError
from modetrack_sources.extras import import_extra

PORTS = {"mqtt": 1883, "mqtts": 8883}
KEEPALIVE_S = 10  # a cut cable shows within twice this
ANSWER_S = 10.0


@dataclass(frozen=True)
class Credentials:
    password_file: Path | None = None
    ca_file: Path | None = None
    client_cert: Path | None = None
    client_key: Path | None = None


def mqtt_link(url: str, credentials: Credentials, tell: Tell) -> tuple[str, Link]:
    """The topic and its link. No message repeats the URL, which may hold a password."""
    paho = import_extra("paho.mqtt.client", extra="mqtt")
    try:
        parts = urlsplit(url, allow_fragments=False)
        host, port = parts.hostname, parts.port or PORTS[parts.scheme]
    except ValueError:
        host = None
    if not host or not (topic := unquote(parts.path[1:])) or parts.query:
        raise InputError(
            "Write the source as mqtt://[USER@]HOST[:PORT]/TOPIC, or with mqtts:// for TLS."
        )
    if "+" in topic or "#" in topic:
        raise InputError("A wildcard would mix several devices in one stream. Give one topic.")
    user, password = unquote(parts.username or ""), _password(parts.password, credentials)
    if password is not None and not user:
        raise InputError("A password needs a user. Write mqtt://USER@HOST/TOPIC.")
    context = _tls_context(parts.scheme, credentials)

    def connect() -> Iterator[bytes]:
        client = paho.Client(paho.CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        if user:
            client.username_pw_set(user, password)
        if context:
            client.tls_set_context(context)
        try:
            client.connect(host, port, KEEPALIVE_S)
        except ssl.SSLCertVerificationError as error:
            raise InputError(
                f"The certificate of {host} is not trusted: {error.verify_message.rstrip('.')}. "
                "Use the name that it was issued for, and give its authority with --ca-file."
            ) from None
        except (OSError, UnicodeError) as error:
            raise ConnectionError(f"Cannot reach a broker at {host}:{port}: {error}") from None
        try:
            yield from _Subscription(client, topic).messages()
        finally:
            client.disconnect()

    link = Link(f"The topic {topic!r} at {host}", connect, tell)
    tell(f"Subscribed to {topic!r} at {host}:{port}.")
    return topic, link


def _password(in_url: str | None, credentials: Credentials) -> str | None:
    if credentials.password_file is None:
        return in_url and unquote(in_url)
    try:
        return credentials.password_file.read_text("utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise InputError(f"Cannot read {credentials.password_file}: {cause}.") from None


def _tls_context(scheme: str, credentials: Credentials) -> ssl.SSLContext | None:
    files = [credentials.ca_file, credentials.client_cert, credentials.client_key]
    if scheme == "mqtt":
        if any(files):
            raise InputError("Certificates are for TLS. Write mqtts:// in place of mqtt://.")
        return None
    if credentials.client_key and not credentials.client_cert:
        raise InputError("--client-key needs its certificate. Give --client-cert too.")
    try:
        context = ssl.create_default_context(cafile=credentials.ca_file)
        if credentials.client_cert:
            context.load_cert_chain(credentials.client_cert, credentials.client_key)
    except OSError as error:
        named = ", ".join(str(file) for file in files if file)
        raise InputError(f"Cannot use {named}: {error}. Give files in PEM format.") from None
    return context


class _Subscription:
    """paho runs only while messages are asked for, so what waits does so at the broker."""

    def __init__(self, client: Any, topic: str) -> None:
        self._client, self._topic = client, topic
        self._answers: list[Any] = []
        self._payloads: list[bytes] = []
        client.on_connect = lambda _c, _u, _flags, answer, _p: self._answers.append(answer)
        client.on_subscribe = lambda _c, _u, _id, answers, _p: self._answers.extend(answers)
        client.on_message = self._keep

    def messages(self) -> Iterator[bytes]:
        self._await("the connection", "Check the user and the password.")
        self._client.subscribe(self._topic)
        self._await(f"the topic {self._topic!r}", "Check what this user may read.")
        while True:
            yield b""
            until_s, failed = time.monotonic() + BATCH_S, False
            while not failed and (left_s := until_s - time.monotonic()) > 0:
                failed = self._client.loop(left_s)
            payloads, self._payloads = self._payloads, []
            yield from payloads
            if failed:
                raise ConnectionError("The connection broke.")

    def _keep(self, _client: Any, _user: Any, message: Any) -> None:
        if not message.retain:  # that one is old, and would come again at each connection
            self._payloads.append(message.payload)

    def _await(self, what: str, cure: str) -> None:
        until_s, failed = time.monotonic() + ANSWER_S, False
        while not self._answers:
            if failed or time.monotonic() > until_s:
                raise ConnectionError(
                    f"The broker did not answer for {what}. Check the port, whether it needs "
                    "mqtts://, and whether it needs --client-cert."
                )
            failed = self._client.loop(0.1)
        if (answer := self._answers.pop()).is_failure:
            raise InputError(f"The broker refused {what}: {answer}. {cure}")
