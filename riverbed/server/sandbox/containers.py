"""Universes on a Docker engine of this machine. The image is empty: all files are mounts."""

import asyncio
import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import docker
from docker.errors import DockerException
from docker.types import DriverConfig, LogConfig

from hushkit.common.errors import Error, UsageError
from hushkit.riverbed.server.sandbox.backend import process_end
from hushkit.riverbed.server.sandbox.layers import WORK, Layer
from hushkit.riverbed.server.sandbox.view import Kind, Mount, View

_IMAGE = "hushkit-riverbed-empty"
_LABEL = "hushkit.riverbed.state"
_EMPTY_TAR = bytes(1024)


class Docker:
    def __init__(self, state: Path, memory_limit: int) -> None:
        self.user = (os.geteuid(), os.getegid())
        found = filter(None, map(shutil.which, ("dockerd", "containerd", "runc")))
        self.programs = list(map(Path, found))
        self._memory_limit = memory_limit
        self._label = hashlib.sha256(bytes(state.resolve())).hexdigest()[:16]
        try:
            self._engine = docker.from_env().api
            if not self._engine.base_url.startswith("http+docker://localhost"):
                raise UsageError("the Docker engine must be on this machine, on a Unix socket")
            if not self._engine.images(_IMAGE):
                self._engine.import_image_from_data(_EMPTY_TAR, repository=_IMAGE)
            for left in self._engine.containers(all=True, filters={"label": self._filter}):
                _Container(self._engine, left["Id"]).remove()
        except (DockerException, OSError) as error:
            raise UsageError(
                f"cannot use the Docker engine: {error}",
                hint="Start it or set DOCKER_HOST; or use --backend bubblewrap.",
            ) from None

    def close(self) -> None:
        self._engine.close()

    @property
    def _filter(self) -> str:
        return f"{_LABEL}={self._label}"

    async def launch(self, view: View, mounts: list[Mount], layer: Layer) -> "_Container":
        try:
            return await asyncio.to_thread(self._launch, view, mounts, layer)
        except (DockerException, OSError) as error:
            raise Error("Docker could not start a universe", hint=str(error)) from None

    def _launch(self, view: View, mounts: list[Mount], layer: Layer) -> "_Container":
        etc = next(mount.source for mount in mounts if mount.target == Path("/etc"))
        # Docker would put its own over these.
        names = ("hosts", "hostname", "resolv.conf")
        ours = [Mount(Kind.READ_ONLY, etc / name, Path("/etc", name)) for name in names]
        host = self._engine.create_host_config(
            network_mode="none",
            mounts=[_mount(mount, view, layer) for mount in (*mounts, *ours)],
            tmpfs={"/run": "size=16m,mode=1777"},
            read_only=True,
            cap_drop=["ALL"],
            cap_add=["SYS_PTRACE"],
            security_opt=["no-new-privileges"],
            sysctls={"net.ipv4.ip_unprivileged_port_start": "0"},
            shm_size=self._memory_limit,
            # A backstop: the first process ends the universe at the limit, and says why.
            mem_limit=2 * self._memory_limit,
            log_config=LogConfig(type=LogConfig.types.JSON),
        )
        created = self._engine.create_container(
            _IMAGE,
            view.init_command(),
            hostname="universe",
            user="{}:{}".format(*self.user),
            labels={_LABEL: self._label},
            host_config=host,
        )
        container = _Container(self._engine, created["Id"])
        try:
            self._engine.start(created["Id"])
        except BaseException:
            container.remove()
            raise
        return container


def _mount(mount: Mount, view: View, layer: Layer) -> Any:
    kind, source, target = mount
    if kind in (Kind.READ_ONLY, Kind.WRITABLE):
        return docker.types.Mount(str(target), str(source), "bind", kind is Kind.READ_ONLY)
    if set(f"{source}{layer.path}") & set(",:\\"):
        raise UsageError(f"Docker cannot overlay {source}: a path has a comma, colon or backslash")
    layers = f"lowerdir={source}:{view.empty}"
    if kind is Kind.COPY_ON_WRITE:
        layers = f"lowerdir={source},upperdir={layer.path / 'app'},workdir={layer.path / WORK}"
    options = {"type": "overlay", "device": "overlay", "o": f"{layers},userxattr"}
    return docker.types.Mount(
        str(target), None, no_copy=True, driver_config=DriverConfig("local", options)
    )


class _Container:
    def __init__(self, engine: Any, name: str) -> None:
        self._engine = engine
        self._name = name

    async def wait(self) -> str:
        # The engine's own wait would hold a thread for each universe.
        with suppress(DockerException, OSError):
            state = (await asyncio.to_thread(self._engine.inspect_container, self._name))["State"]
            if state["Pid"]:
                await process_end(state["Pid"])
        return await asyncio.to_thread(self._collect)

    def _collect(self) -> str:
        complaints = b""
        with suppress(DockerException, OSError):
            self._engine.wait(self._name)
            complaints = self._engine.logs(self._name)
        self.remove()
        return complaints.decode(errors="replace").strip()

    def remove(self) -> None:
        with suppress(DockerException, OSError):
            self._engine.remove_container(self._name, v=True, force=True)

    async def kill(self) -> None:
        with suppress(DockerException, OSError):
            await asyncio.to_thread(self._engine.kill, self._name)
