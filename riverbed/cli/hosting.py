"""The flags that `serve` shares with `preview` and `daemon`, and the settings that they make."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hushkit.common.console.flags import StateFlag, TlsCaFlag
from hushkit.common.console.sizes import parse_size
from hushkit.common.errors import UsageError
from hushkit.common.host.files import read_limited
from hushkit.common.net.address import Address
from hushkit.riverbed.cli import flags
from hushkit.riverbed.policy.hosts import canonical_host
from hushkit.riverbed.server.attester.settings import AttesterSettings
from hushkit.riverbed.server.settings import App, BackendName, Limits, Settings

DEFAULT = Limits()


@dataclass(frozen=True)
class AppFlags:
    command: flags.Command
    state: StateFlag
    app_port: flags.AppPort = 8000
    backend: flags.Backend = BackendName.BUBBLEWRAP
    first_start: flags.FirstStart = None
    on_upgrade: flags.OnUpgrade = None
    app_version: flags.AppVersion = None
    companion: flags.Companions = None
    companion_port: flags.CompanionPorts = None
    companion_data: flags.CompanionData = None
    env: flags.Variables = None
    env_file: flags.VariableFiles = None
    share: flags.Shared = None
    allow_program: flags.Programs = None
    allow_local: flags.AllowedLocal = None
    memory_limit: flags.MemoryLimit = "1GiB"
    disk_limit: flags.DiskLimit = "1GiB"
    start_timeout: flags.StartTimeout = DEFAULT.start_timeout
    stop_timeout: flags.StopTimeout = DEFAULT.stop_timeout
    cpu_limit: flags.CpuLimit = None
    tls_ca: TlsCaFlag = None

    def settings(self) -> Settings:
        from hushkit.riverbed.server.tracking.launch import parse_program

        app = App(
            command=self.command,
            folder=Path.cwd(),
            port=self.app_port,
            first_start=self.first_start,
            on_upgrade=self.on_upgrade,
            version=self.app_version,
            companions=self.companion or [],
            companion_ports=self.companion_port or [],
            companion_data=self.companion_data or [],
            environment=_environment(self.env or [], self.env_file or []),
            shared=self.share or [],
            allowed_programs=dict(map(parse_program, self.allow_program or [])),
            allowed_local=list(map(_local_address, self.allow_local or [])),
        )
        limits = Limits(
            memory=_limit(self.memory_limit),
            disk=_limit(self.disk_limit),
            start_timeout=self.start_timeout,
            stop_timeout=self.stop_timeout,
            cores=self.cpu_limit or DEFAULT.cores,
        )
        return Settings(
            app=app,
            state=self.state.resolve(),
            backend=self.backend,
            limits=limits,
            tls_ca=self.tls_ca,
            env_files=self.env_file or [],
        )


@dataclass(frozen=True)
class TpmFlags:
    tpm: flags.Tpm = None
    tpm_chain: flags.TpmChain = None
    measure: flags.Measured = None
    update: flags.Updates = None
    show_processes: flags.ShowProcesses = False

    def settings(self) -> AttesterSettings:
        return AttesterSettings(
            device=self.tpm,
            chain=self.tpm_chain,
            measured=self.measure or (),
            updates=self.update or (),
            show_processes=self.show_processes,
        )


def _local_address(text: str) -> Address:
    host, port = Address.parse(text)
    try:
        return Address(canonical_host(host), port)
    except ValueError as error:
        raise UsageError(f"--allow-local: {error}") from None


def _limit(text: str) -> int:
    if (size := parse_size(text)) < 1 << 20:
        raise UsageError(f"a limit of {text} is too small", hint="Write one like 512MiB.")
    return size


def _environment(variables: list[str], files: list[Path]) -> dict[str, str]:
    environment = {}
    for place, text in (*_file_lines(files), *(("--env", each) for each in variables)):
        name, equals, value = text.partition("=")
        if not re.fullmatch(r"[A-Za-z_][\w.-]*", name) or "\0" in value:
            raise UsageError(f"{place}: expected NAME=VALUE or NAME")
        if not equals and name not in os.environ:
            raise UsageError(f"{place}: {name} is not set here, and has no value")
        environment[name] = value if equals else os.environ[name]
    return environment


def _file_lines(files: list[Path]) -> Iterator[tuple[str, str]]:
    for path in files:
        raw = read_limited(path).splitlines()
        lines = (each.decode("utf-8-sig", errors="surrogateescape") for each in raw)
        for number, line in enumerate(map(str.strip, lines), 1):
            if line and not line.startswith("#"):
                name, equals, value = map(str.strip, line.removeprefix("export ").partition("="))
                quoted = re.fullmatch(r"""(["'])(.*?)\1(\s+#.*)?""", value)
                value = quoted[2] if quoted else re.split(r"\s#", value)[0].rstrip()
                yield f"{path}, line {number}", name + equals + value
