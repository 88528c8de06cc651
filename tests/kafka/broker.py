"""One real Apache Kafka broker on loopback. `python -m tests.kafka.broker` runs it in the foreground."""

import base64
import contextlib
import functools
import hashlib
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import trustme

HOST = "127.0.0.1"
USER, PASSWORD = "sensor", "c0rrect-h0rse"
GUEST = "guest"  # logs in with PLAIN and the same password, and has only the rights that a test gives
_POM = Path(__file__).with_name("pom.xml")
_PATIENCE_SECONDS = 120
_SECURE = {"SSL": "SSL", "SASL_SSL": "SASL_SSL", "MUTUAL": "SSL"}  # listeners, with their protocols


@functools.cache
def _class_path() -> str:
    listing = _POM.parents[2] / f"build/kafka-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:8]}.classpath"
    if not listing.exists() or not all(Path(jar).exists() for jar in listing.read_text().split(":")):
        goals = ["enforcer:enforce", "dependency:build-classpath", f"-Dmdep.outputFile={listing}"]
        subprocess.run(["mvn", "--batch-mode", "--quiet", "--file", str(_POM), *goals], check=True)
    return listing.read_text()


def java(main: str, *arguments: object, level: str = "error") -> list[str]:
    """The command for one of Kafka's own programs."""
    lean = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
    logging = f"-Dorg.slf4j.simpleLogger.defaultLogLevel={level}"
    return ["java", *lean, logging, "-cp", _class_path(), main, *map(str, arguments)]


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


class Broker:
    """`ports` has a plain listener, and one each for TLS, SASL over TLS, and TLS with a client's certificate."""

    def __init__(
        self, folder: Path, port: int | None = None, makes_topics: bool = False, joins: Broker | None = None
    ) -> None:
        """One that `joins` another is node 2 of that one's cluster."""
        names = ["PLAINTEXT", "CONTROLLER", *_SECURE]
        self.ports = dict(zip(names, _free_ports(len(names)), strict=True)) | ({"PLAINTEXT": port} if port else {})
        self.address = f"{HOST}:{self.ports['PLAINTEXT']}"
        self.ca_file, self.client_file = folder / "ca.pem", folder / "client.pem"
        self._folder, self._settings = folder, folder / "server.properties"
        self._process: subprocess.Popen[bytes] | None = None
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        authority.issue_cert("client.example").private_key_and_cert_chain_pem.write_to_path(self.client_file)
        self._write_server_key(authority.issue_cert(HOST))
        settings = self._properties() | {"auto.create.topics.enable": str(makes_topics).lower()}
        self._cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        if joins:
            self._cluster, listeners = joins._cluster, f"PLAINTEXT://{self.address}"
            settings |= {"process.roles": "broker", "node.id": 2, "listeners": listeners}
            settings |= {"advertised.listeners": listeners}
            settings |= {"controller.quorum.voters": joins._properties()["controller.quorum.voters"]}
        self._settings.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        users = [f"--add-scram=SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]" for bits in (256, 512)]
        options = f"--cluster-id={self._cluster}", "-c", self._settings, *([] if joins else users)
        formatting = java("kafka.tools.StorageTool", "format", *options)
        subprocess.run(formatting, check=True, stdout=subprocess.DEVNULL)

    def _write_server_key(self, leaf: trustme.LeafCert) -> None:
        from cryptography.hazmat.primitives import serialization as pem

        key = pem.load_pem_private_key(leaf.private_key_pem.bytes(), None)
        text = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())  # all that Java reads
        (self._folder / "server.pem").write_bytes(text + leaf.cert_chain_pems[0].bytes())

    def _properties(self) -> dict[str, object]:
        listeners = ",".join(f"{name}://{HOST}:{port}" for name, port in self.ports.items())
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"} | _SECURE
        modules, sasl = "org.apache.kafka.common.security", "listener.name.sasl_ssl.{}.sasl.jaas.config"
        logins = " ".join(f'user_{user}="{PASSWORD}"' for user in (USER, GUEST))
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{HOST}:{self.ports['CONTROLLER']}",
            "controller.listener.names": "CONTROLLER",
            "listeners": listeners,
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in protocols.items()),
            "log.dirs": self._folder / "data",
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "num.network.threads": 1,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self._folder / "server.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.ca_file,
            "listener.name.mutual.ssl.client.auth": "required",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": f"User:ANONYMOUS;User:{USER};User:client",
            "ssl.principal.mapping.rules": "RULE:^.*$/client/",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            sasl.format("plain"): f"{modules}.plain.PlainLoginModule required {logins};",
            sasl.format("scram-sha-256"): f"{modules}.scram.ScramLoginModule required;",
            sasl.format("scram-sha-512"): f"{modules}.scram.ScramLoginModule required;",
        }

    def segment(self, topic: str) -> Path:
        """The file that holds the start of a topic's first partition."""
        return min(self._folder.glob(f"data/{topic}-0/*.log"))

    def start(self) -> None:
        """Return once it serves clients. Its ports are open before that."""
        log = self._folder / "broker.log"
        with log.open("wb") as output:
            command = java("kafka.Kafka", self._settings, level="info")
            self._process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while "Kafka Server started" not in (text := log.read_text()):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop(signal.SIGKILL)
                raise RuntimeError(f"the broker did not start:\n{text[-3000:]}")
            time.sleep(0.1)

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        if self._process:
            self._process.send_signal(how)
            self._process.wait()
            self._process = None

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Its connections stay open, and nothing answers."""
        assert self._process
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def __enter__(self) -> Broker:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(signal.SIGKILL)


def main() -> None:
    if lacking := [program for program in ("java", "mvn") if not shutil.which(program)]:
        sys.exit(f"the broker needs {' and '.join(lacking)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory(prefix="flowguard-kafka-") as folder,
        Broker(Path(folder), 9092, makes_topics=True) as broker,
    ):
        print(f"Kafka is at {broker.address}, with its data and log in {folder}. Ctrl-C removes them.", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
