"""Open kafka-python's clients, and say in plain words why one failed."""

import contextlib
import itertools
import logging
import re
import threading
from collections.abc import Callable, Iterator
from typing import Any

import kafka
from kafka import errors
from kafka.net.compat import KafkaNetClient

from flowguard.config import TOPIC_PATTERN
from flowguard.kafka.consumer import Consumer
from flowguard.kafka.topic import Topic
from flowguard.sinks.sink import TIMEOUT_SECONDS

TIMEOUT_MS = TIMEOUT_SECONDS * 1000
MAX_VALUE_BYTES = 960_000  # with its key and headers, a message stays under a broker's default limit
_MISSING_TOPIC = "the topic {} does not exist"
_BOOTSTRAP_MS = 3000
_NO_ANSWER = "the broker cannot be reached"
_CUT_AT_LOGIN = "the connection is cut, as when the broker refuses the user name or password"
_SERIALS = itertools.count(1)
_LIBRARY_LOG = logging.getLogger("kafka")
_LIBRARY_LOG.propagate = False  # it logs every retry, and quotes what the broker says


class UnavailableError(OSError):
    """The cluster or a topic cannot be used just now. Its text stays the same while the cause lasts."""


class _Witness(logging.Handler):
    """A failed bootstrap raises only a timeout. The real fault is an argument of what the client's thread logs."""

    def __init__(self, *threads: str) -> None:
        super().__init__(logging.WARNING)
        self._threads = threads
        self.faults: list[Exception] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.threadName in self._threads:
            self.faults += [argument for argument in record.args or () if isinstance(argument, Exception)]


def open_consumer(topic: Topic, **options: object) -> Consumer:
    settled = {"enable_auto_commit": False, "auto_offset_reset": "earliest", "allow_auto_create_topics": False}
    return _open(Consumer, topic, **settled, **options)


def open_producer(topic: Topic) -> Any:
    """It is idempotent, and waits for all replicas, by default."""
    limits = {"max_block_ms": _BOOTSTRAP_MS, "request_timeout_ms": TIMEOUT_MS, "delivery_timeout_ms": 2 * TIMEOUT_MS}
    return _open(kafka.KafkaProducer, topic, **limits)


def open_admin(topic: Topic) -> Any:
    return _open(kafka.KafkaAdminClient, topic, request_timeout_ms=TIMEOUT_MS)


def close_producer(producer: Any) -> None:
    """Give up on whatever is not yet acknowledged."""
    try:
        producer.close(timeout=0)
    except errors.KafkaTimeoutError:  # it flushes first, and if that fails its thread runs on for ever
        producer._sender.force_close()
        producer._sender.join(1)
        with contextlib.suppress(errors.KafkaTimeoutError):
            producer.close(timeout=0)


def count_replicas(admin: Any, required: str) -> dict[str, int]:
    """Return the number of copies that each topic has."""
    topics = [topic for topic in admin.describe_topics() if topic["partitions"]]
    replicas = {topic["name"]: min(len(each["replica_nodes"]) for each in topic["partitions"]) for topic in topics}
    if required not in replicas:
        raise UnavailableError(_MISSING_TOPIC.format(required) + ", or this user may not see it")
    return replicas


def require_topic(producer: Any, name: str) -> None:
    """The broker makes the topic, if it is set up to."""
    try:
        producer.partitions_for(name)
    except errors.KafkaTimeoutError:
        raise UnavailableError(_MISSING_TOPIC.format(name)) from None


@contextlib.contextmanager
def plain_faults() -> Iterator[None]:
    try:
        yield
    except errors.KafkaError as error:
        raise UnavailableError(_cause(error)) from None


def _open[Client](kind: Callable[..., Client], topic: Topic, **options: object) -> Client:
    name = f"flowguard-{next(_SERIALS)}"
    witness, made = _Witness(f"kafka-io-{name}", threading.current_thread().name), []

    def make_connections(**settings: object) -> Any:
        made.append(KafkaNetClient(**settings))
        return made[-1]

    options |= {"bootstrap_timeout_ms": _BOOTSTRAP_MS, "reconnect_backoff_max_ms": 1000}
    _LIBRARY_LOG.addHandler(witness)
    try:
        return kind(client_id=name, kafka_client=make_connections, **topic.options, **options)
    except errors.KafkaError as error:
        for connections in made:  # a constructor that fails leaves its thread and sockets behind
            connections.close()
        causes = [_cause(fault) for fault in [*witness.faults, error]]
        # kafka-python drops the broker's refusal if it reads that together with the close that follows it.
        if topic.options["sasl_mechanism"] and any("socket disconnected" in str(fault) for fault in witness.faults):
            causes.append(_CUT_AT_LOGIN)
        raise UnavailableError(next((cause for cause in causes if cause != _NO_ANSWER), _NO_ANSWER)) from None
    finally:
        _LIBRARY_LOG.removeHandler(witness)


def _cause(error: Exception) -> str:
    """The broker's own words are never passed on, since they may echo a secret."""
    if isinstance(error, errors.SaslAuthenticationFailedError):
        return "the broker refuses the user name or password"
    if isinstance(error, errors.UnsupportedSaslMechanismError | errors.IllegalSaslStateError):
        return "the broker does not offer this SASL mechanism on this port"
    if "ClusterAuthorizationFailed" in repr(error):  # for a producer's id, and then only in another error's text
        return "the broker denies access: this user may write to no topic"
    if isinstance(error, errors.AuthorizationError):
        return f"the broker denies access to {_guarded(error)}"
    if isinstance(error, errors.InconsistentGroupProtocolError):
        return "another program uses this consumer group; set kafka.group"
    if isinstance(error, errors.MessageSizeTooLargeError):
        return "a dead letter or a state is longer than its topic's max.message.bytes"
    if isinstance(error, errors.CorruptRecordError):
        return "the broker's log is damaged, so that its batches cannot be told apart"
    if found := re.search(r"certificate verify failed: ([^(]*)", str(error)):
        return f"the broker's certificate is not trusted: {found[1].strip(' .')}"
    if re.search(r"Handshake failed|SSL", str(error)):
        return "TLS failed: is this the broker's TLS port, and does it want kafka.certificate_file?"
    if isinstance(error, OSError | errors.KafkaTimeoutError | errors.Cancelled) or getattr(error, "retriable", False):
        return _NO_ANSWER
    return f"Kafka failed with {type(error).__name__}"


def _guarded(error: Exception) -> str:
    if isinstance(error, errors.GroupAuthorizationFailedError):
        return "the consumer group"
    named = error.args[0] if error.args else ""  # kafka-python gives one topic, or a set
    topics = sorted(name for name in ([named] if isinstance(named, str) else named) if re.match(TOPIC_PATTERN, name))
    return f"the topic {', '.join(topics)}" if topics else "a topic"
