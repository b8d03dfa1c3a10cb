import asyncio
import signal
import socket
import sys
from urllib.parse import urlsplit

import pytest
import requests
from aiohttp import web

from hushkit import UsageError
from hushkit.common.host.children import Child
from hushkit.common.net import serving
from hushkit.common.net.address import Address, open_listener
from hushkit.common.net.identity import Identity
from hushkit.common.net.tls import checked_url, client_context
from tests.support.waiting import wait_until

SERVICE = """
import sys
from pathlib import Path
from aiohttp import web
from hushkit.common.net.address import Address
from hushkit.common.net.serving import serve
from hushkit.common.net.tls import ServerTls

async def fail(request):
    raise ValueError(request.query["q"])

app = web.Application()
app.router.add_get("/fail", fail)
serve(app, Address("127.0.0.1", 0), ServerTls(*map(Path, sys.argv[1:])))
"""


@pytest.fixture
def service(tmp_path):
    authority = Identity.authority("test authority")
    (tmp_path / "ca.pem").write_bytes(authority.certificate_pem)
    files = [tmp_path / "cert.pem", tmp_path / "key.pem"]
    authority.issue().save(*files)
    with Child([sys.executable, "-c", SERVICE, *files], name="service") as child:
        yield child, child.wait_until_listening(), authority


def test_a_service_verifies_logs_no_request_and_ends_cleanly(service, tmp_path):
    child, url, _ = service
    assert requests.get(f"{url}/healthz", verify=tmp_path / "ca.pem").text == "ok\n"
    with pytest.raises(requests.exceptions.SSLError):
        requests.get(f"{url}/healthz")
    assert requests.get(f"{url}/fail?q=hunter2", verify=tmp_path / "ca.pem").status_code == 500
    child.process.terminate()
    assert child.wait(30) == 0
    assert "ValueError" in child.log
    assert "hunter2" not in child.log


def test_sighup_loads_a_new_certificate_and_survives_a_bad_one(service, tmp_path):
    child, url, authority = service

    def serial():
        context = client_context(tmp_path / "ca.pem")
        plain = socket.create_connection(Address.parse(urlsplit(url).netloc))
        with context.wrap_socket(plain, server_hostname="127.0.0.1") as connection:
            return int(connection.getpeercert()["serialNumber"], 16)

    renewed = authority.issue()
    renewed.save(tmp_path / "cert.pem", tmp_path / "key.pem")
    assert serial() != renewed.certificate.serial_number
    child.process.send_signal(signal.SIGHUP)
    wait_until(lambda: serial() == renewed.certificate.serial_number)

    (tmp_path / "cert.pem").write_text("not a certificate")
    child.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "cannot use the certificate" in child.log)
    assert serial() == renewed.certificate.serial_number


@pytest.mark.parametrize("opening", [b"", b"GET /healthz HTTP/1.1\r\nHost:"])
async def test_a_peer_that_stalls_before_its_request_is_dropped(opening, monkeypatch):
    monkeypatch.setattr(serving, "IDLE_SECONDS", 0.2)
    with open_listener(Address("127.0.0.1", 0), encrypted=False) as listener:
        async with serving.serving(web.Application(), listener):
            reader, writer = await asyncio.open_connection(*listener.getsockname())
            writer.write(opening)
            assert await asyncio.wait_for(reader.read(), 60) == b""
            writer.close()


def test_plain_text_stays_on_loopback():
    with pytest.raises(UsageError, match="needs TLS"):
        open_listener(Address("0.0.0.0", 0), encrypted=False)
    for url in ["http://a.example", "http://127.0.0.1.a.example", "http://localhost@a.example"]:
        with pytest.raises(UsageError, match="without TLS"):
            checked_url(url)
    assert checked_url("http://[::1]:7001/") == "http://[::1]:7001"


@pytest.mark.parametrize("text", ["7001", "host", "host:99999", "::1:80", "http://a:1", "a:-1"])
def test_bad_addresses_are_refused(text):
    with pytest.raises(UsageError, match="not an address"):
        Address.parse(text)
