"""Publish to a Kafka topic. A message counts as sent once every replica has it."""

from typing import Any

import msgspec
from kafka import errors

from flowguard.config import Destination, KafkaConfig
from flowguard.errors import FlowguardError
from flowguard.kafka import clients
from flowguard.kafka.topic import Topic
from flowguard.sinks.sink import TIMEOUT_SECONDS, RejectedError, Sink


class KafkaSink(Sink):
    def __init__(self, destination: Destination, config: KafkaConfig) -> None:
        self._topic = Topic(destination.to, config)
        self.name = self._topic.url
        self._producer: Any = None
        if destination != Destination(destination.to):
            raise FlowguardError(f"{self.name}: Kafka takes its certificates and password from the kafka settings")

    def key_of(self, line: bytes) -> bytes:
        """An incident's alerts share a partition, and so keep their order. A heartbeat goes by its sensor."""
        event = msgspec.json.decode(line)
        return str(event["alert"]["metadata"]["incident_id"][0] if "alert" in event else event["host"]).encode()

    def connect(self) -> None:
        self._producer = self._producer or clients.open_producer(self._topic)
        with clients.plain_faults():
            clients.require_topic(self._producer, self._topic.name)

    def send(self, line: bytes) -> None:
        self.connect()
        with clients.plain_faults():
            try:
                self._producer.send(self._topic.name, line, self.key_of(line)).get(TIMEOUT_SECONDS)
            except errors.MessageSizeTooLargeError:
                self.close()  # the producer would give the same error for every later message
                raise RejectedError(f"the topic takes no message of {len(line):,} bytes") from None

    def close(self) -> None:
        if self._producer:
            clients.close_producer(self._producer)
            self._producer = None
