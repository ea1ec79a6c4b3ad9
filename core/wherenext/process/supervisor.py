"""Child processes that never outlive their parent."""

import asyncio
import os
import random
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from wherenext.errors import WherenextError

WHERENEXT = (sys.executable, "-m", "wherenext.cli.main")

# A shell that leads the children's process group, and kills it when its standard input closes.
# That happens when the parent dies, even by SIGKILL.
_GUARD = "trap '' TERM HUP; read -r _; kill -TERM 0; sleep 5; kill -KILL 0"
_STOP_SECONDS = 20
_START_SECONDS = 120
_given_ports: set[int] = set()  # not given again: their users may not be listening yet


class Processes:
    """The children have their own process group, so Ctrl-C reaches only the parent.

    It then stops them in reverse order, and no service sees its dependencies vanish.
    """

    def __init__(self, logs: Path) -> None:
        logs.mkdir(parents=True, exist_ok=True)
        self._logs = logs
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._guard = subprocess.Popen(
            ["sh", "-c", _GUARD],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    def start(
        self,
        name: str,
        command: Sequence[str | Path],
        environment: Mapping[str, str] | None = None,
        logged: bool = True,
    ) -> None:
        """Output goes to the child's log or, if not `logged`, to our standard error."""
        with (self._logs / f"{name}.log").open("ab") as log:
            self._children[name] = subprocess.Popen(
                command,
                env={**os.environ, **(environment or {})},
                stdin=subprocess.DEVNULL,
                stdout=log if logged else 2,
                stderr=subprocess.STDOUT,
                process_group=self._guard.pid,
            )

    def pid(self, name: str) -> int:
        return self._children[name].pid

    def stop(self, name: str, how: signal.Signals = signal.SIGTERM) -> None:
        child = self._children.pop(name)
        child.send_signal(how)
        with suppress(subprocess.TimeoutExpired):
            child.wait(_STOP_SECONDS)
        child.kill()
        child.wait()

    def terminate_all(self) -> None:
        """Lets them stop side by side. Leaving the block still waits for each."""
        for child in self._children.values():
            child.terminate()

    async def finish(self, name: str) -> None:
        while (status := self._children[name].poll()) is None:
            await asyncio.sleep(0.05)
        del self._children[name]
        if status:
            raise self._failure(name, status)

    def require_running(self, name: str) -> None:
        if (status := self._children[name].poll()) is not None:
            raise self._failure(name, status)

    async def wait_for_port(self, name: str, port: int) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not is_listening(port):
            self.require_running(name)
            if time.monotonic() > deadline:
                raise WherenextError(f"{name} did not start: see {self._logs / name}.log")
            await asyncio.sleep(0.05)

    async def watch(self) -> None:
        """Raises when one of the children that are running now exits."""
        watched = dict(self._children)
        while True:
            for name, child in watched.items():
                if (status := child.poll()) is not None:
                    raise self._failure(name, status)
            await asyncio.sleep(0.2)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            for name in reversed(list(self._children)):
                self.stop(name)
        finally:
            os.killpg(self._guard.pid, signal.SIGKILL)
            self._guard.communicate()

    def _failure(self, name: str, status: int) -> WherenextError:
        log = self._logs / f"{name}.log"
        tail = log.read_bytes()[-1500:].decode(errors="replace")
        return WherenextError(
            f"{name} exited with status {status}" + (tail and f"; {log} ends:\n{tail}")
        )


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def require_free_port(host: str, port: int, option: str) -> None:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise WherenextError(
            f"cannot listen on port {port}: pass another {option} ({error})"
        ) from None


def free_ports(count: int) -> list[int]:
    """From below the range that outgoing connections use, so that none is taken meanwhile."""
    ports: list[int] = []
    for port in random.SystemRandom().sample(range(10_000, 32_000), 1000):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports += {port} - _given_ports
        if len(ports) == count:
            _given_ports.update(ports)
            return ports
    raise WherenextError("found no free port on 127.0.0.1")
