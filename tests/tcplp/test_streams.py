"""asyncio streams, and the bridge to Linux."""

import asyncio
import random
import socket
import subprocess
import sys

import psutil
import pytest

from hushkit import UsageError, tcplp
from hushkit.common.host.children import hushkit_command
from hushkit.tcplp.bridge.services import start_services
from tests.support.commands import run_hushkit


@pytest.fixture
async def hosts():
    one = tcplp.Host(tcplp.Stack("fd00::1"), lambda packet: other.receive(packet))
    other = tcplp.Host(tcplp.Stack("fd00::2"), one.receive)
    yield one, other
    one.close()
    other.close()


async def echo(reader, writer):
    while data := await reader.read(999):
        writer.write(data)
        await writer.drain()
    writer.close()


async def test_many_streams_echo_at_once(hosts):
    async def talk(seed):
        data = random.Random(seed).randbytes(30_000)
        reader, writer = await hosts[0].open_connection("fd00::2", 7)
        writer.write(data)
        writer.write_eof()
        assert await reader.read() == data
        writer.close()
        await writer.wait_closed()

    async with await hosts[1].start_server(echo, 7):
        await asyncio.gather(*map(talk, range(8)))
    with pytest.raises(ConnectionError, match="refused"):
        await talk(0)


async def test_a_slow_reader_holds_the_writer_back_and_a_reset_is_raised(hosts):
    accepted = asyncio.Queue()
    await hosts[1].start_server(lambda *ends: accepted.put_nowait(ends), 7)
    _, writer = await hosts[0].open_connection("fd00::2", 7)
    writer.write(bytes(400_000))
    drained = asyncio.create_task(writer.drain())
    reader, their_writer = await accepted.get()
    await asyncio.sleep(0.2)
    assert not drained.done()
    await reader.readexactly(400_000)
    await drained
    writer.transport.abort()
    with pytest.raises(tcplp.ConnectionLostError, match="reset"):
        await reader.read()
    assert their_writer.is_closing()


async def test_a_timeout_reaches_the_caller():
    host = tcplp.Host(tcplp.Stack("fd00::1"), lambda _: None)
    opening = asyncio.create_task(host.open_connection("fd00::2", 7))
    await asyncio.sleep(0)
    host.stack._open[0].configure(retries=0)
    with pytest.raises(tcplp.ConnectionLostError, match="timed out"):
        await opening


async def test_a_sleeping_sensor_talks_across_the_mesh():
    async with tcplp.local(hops=2, sleepy=True, sleep_interval=600) as mesh:
        await mesh.server.start_server(echo, 7)
        reader, writer = await mesh.sensor.open_connection(mesh.server.address, 7)
        writer.write(b"21.5\n")
        assert await reader.readline() == b"21.5\n"
        writer.close()
        assert mesh.duty_cycle("sensor") < 0.5 < mesh.duty_cycle("router1")


CLIENT = """
import os, socket
print([name for _, name in socket.if_nameindex()])
with socket.create_connection(("fd00::3", 7)) as echo:
    echo.sendall(bytes(range(256)) * 6)
    echo.shutdown(socket.SHUT_WR)
    print(echo.makefile("rb").read() == bytes(range(256)) * 6)
kind = socket.SOCK_DGRAM if os.geteuid() else socket.SOCK_RAW
with socket.socket(socket.AF_INET6, kind, socket.IPPROTO_ICMPV6) as ping:
    ping.sendto(bytes([128, 0, 0, 0, 0, 0, 0, 1]) + b"odd", ("fd00::3", 0))
    print(ping.recv(99)[8:].decode())
"""
CALLER = """
import socket, sys
with socket.socket() as call:
    print("missed" if call.connect_ex(("127.0.0.1", int(sys.argv[1]))) else "reached")
"""


async def test_linux_reaches_the_mesh_and_nothing_else():
    async with tcplp.local(hops=2) as mesh:
        await start_services(mesh)
        with pytest.raises(UsageError, match="cannot run no-such-program"):
            mesh.start(["no-such-program"])
        guest = mesh.start([sys.executable, "-c", CLIENT], stdout=subprocess.PIPE, text=True)
        printed, _ = await guest.communicate()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            caller = [sys.executable, "-c", CALLER, str(listener.getsockname()[1])]
            inside, _ = await mesh.start(caller, stdout=subprocess.PIPE).communicate()
            # The control: the same program, without the bridge.
            outside = subprocess.check_output(caller)
    assert (inside, outside) == (b"missed\n", b"reached\n")
    devices, echoed, pinged = printed.splitlines()
    assert "mesh0" in devices and "eth0" not in devices and (echoed, pinged) == ("True", "odd")


async def test_a_node_says_what_is_wrong_with_a_request():
    async with tcplp.local() as mesh:
        await start_services(mesh)
        reader, writer = await mesh.server.open_connection(mesh.sensor.address, 80)
        writer.write(b"GET / HTTP/1.1\r\n\r\n")
        answer = await reader.read()
        writer.close()
    assert answer.startswith(b"HTTP/1.1 400") and b"Host" in answer


def test_the_bridge_passes_on_its_programs_status():
    ended = run_hushkit(
        "tcplp", "bridge", "--hops=9", "sh", "-c", "echo $TCPLP_NODE; exit 7", status=7
    )
    assert ended.stdout == "fd00::a\n"


def test_the_bridge_needs_no_root():
    ordinary_user = ["unshare", "--map-user=1000", "--map-group=1000"]
    script = "id -u; grep CapEff /proc/self/status; curl -sS http://[fd00::2]/bytes/20"
    bridge = hushkit_command("tcplp", "bridge", "--", "sh", "-c", script)
    printed = subprocess.run([*ordinary_user, *bridge], capture_output=True, text=True).stdout
    assert printed.split() == ["1000", "CapEff:", "0" * 16, "0123456789abcde", "0123"]


def test_sigterm_ends_the_bridge_with_its_programs():
    command = hushkit_command("tcplp", "bridge", "--", "sh", "-c", "sleep 600 & echo $!; wait")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as bridge:
        sleeper = psutil.Process(int(bridge.stdout.readline()))
        bridge.terminate()
        assert bridge.stdout.read() == b"" and bridge.wait() == 143
    assert not sleeper.is_running() or sleeper.status() == psutil.STATUS_ZOMBIE
