"""A server behind nginx, configured as the guide says."""

import shutil
from contextlib import contextmanager

from hushkit.common.host.children import Child
from hushkit.common.net.identity import Identity
from tests.riverbed.harness import SECRET, Proxy, Server, free_port, is_listening, session
from tests.support.manual import blocks_of
from tests.support.waiting import wait_until

AROUND = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log access.log;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    {}
}}
"""


@contextmanager
def nginx(folder, port, upstream, *, without=""):
    from tests.veil.real_sites import debian, installed

    program = shutil.which("nginx") or (
        installed("nginx", lambda into: debian(into, "nginx")) / "usr/sbin/nginx"
    )
    block = dict(blocks_of("docs/riverbed/guide.md"))["nginx"].replace(without, "")
    block = block.replace(":7401", f":{upstream}").replace("listen 443", f"listen 127.0.0.1:{port}")
    (folder / "nginx.conf").write_text(AROUND.format(block))
    with Child([program, "-e", "stderr", "-p", folder, "-c", "nginx.conf"], name="nginx") as child:
        wait_until(lambda: is_listening(port) or child.process.poll())
        assert not child.process.poll(), child.log
        yield


def test_users_and_visitors_pass_through_nginx(tmp_path):
    authority, port = Identity.authority("test"), free_port()
    authority.save(tmp_path / "ca.pem", tmp_path / "ca.key")
    names = ["site.localhost", "127.0.0.1"]
    authority.issue(names).save(tmp_path / "chain.pem", tmp_path / "key.pem")
    visitor, front = session(), f"https://127.0.0.1:{port}"
    visitor.verify = str(tmp_path / "ca.pem")
    with (
        Server(tmp_path / "state") as server,
        Proxy(tmp_path / "policies", "--tls-ca", tmp_path / "ca.pem") as proxy,
    ):
        alice = proxy.user(server, host="site.localhost")
        alice.url = f"http://site.localhost:{port}"
        large = SECRET * 300_000  # over nginx's own limit on a body, which it never sees
        with nginx(tmp_path, port, server.port):
            alice.call("remember", value=large)
            assert alice.request("GET", f"/{SECRET}").text == "probe"
            assert visitor.get(f"{front}/healthz").text == "ok\n"
            assert visitor.get(f"{front}/control").text == "probe"
            assert visitor.post(f"{front}/recall", "{}").json() is None
        with nginx(tmp_path, port, server.port, without="proxy_set_header Upgrade $http_upgrade;"):
            assert "must pass the Upgrade header" in alice.refusal()
        with nginx(tmp_path, port, server.port):
            assert alice.call("recall") == large
            server.stop()
            wait_until(lambda: "its reverse proxy answered 502" in alice.refusal())
    seen = (tmp_path / "access.log").read_text()
    assert "/control" in seen
    assert SECRET not in seen
