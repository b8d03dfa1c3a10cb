import html
import re
import shlex

import pytest
import requests
from selenium.webdriver.common.by import By

from hushkit.systems import SYSTEMS
from tests.support.browser import chromium
from tests.support.manual import Page
from tests.support.waiting import wait_until
from tests.testbed.compose import started

ONE_SHOTS = {"setup", "publish", "policies"}


def get(compose, url):
    """Python, unlike a browser, does not know that names below localhost are loopback."""
    host, _, path = url.removeprefix("http://").partition("/")
    port = host.rpartition(":")[2]
    assert int(port) in (compose.port, compose.proxy_port)
    return requests.get(f"http://127.0.0.1:{port}/{path}", headers={"Host": host}, timeout=60)


def store(compose, method, key, value=None):
    proxies = {"http": f"http://127.0.0.1:{compose.proxy_port}"}
    url = f"http://store-a:7000/{key}"
    return requests.request(method, url, data=value, proxies=proxies, timeout=120)


def service_of(container):
    return container["Config"]["Labels"]["com.docker.compose.service"]


def test_the_manual_and_the_demos(compose, tmp_path):
    with Page("docs/testbed.md", tmp_path, env=compose.env) as page:
        page.run("docker compose up", timeout=600)
        page.run("--profile jedi", timeout=600)
        output = page.run("docker compose run --rm demo", timeout=900).stdout
        page.leave_out("cluster-demo", because="the test of the clusters runs it")
        page.leave_out("down", because="the fixture does so at the end")
        page.leave_out("make testbed-image", because="it comes before these tests")
        page.leave_out("make testbed-test", because="it is these tests")
    print(output)
    for system in SYSTEMS.values():
        assert f"\n{system.title}: " in output
    assert output.count("Done in") == len(SYSTEMS)
    assert "violation" in compose("logs", "store-a")


def test_services_are_healthy_plain_users_on_loopback(compose):
    containers = compose.containers()
    assert len({container["Image"] for container in containers}) == 1
    published = set()
    for container in containers:
        name, state = service_of(container), container["State"]
        assert not container["HostConfig"]["Privileged"]
        assert {mount["Type"] for mount in container["Mounts"]} == {"volume"}
        if name in ONE_SHOTS:
            assert (state["Status"], state["ExitCode"]) == ("exited", 0), name
            continue
        assert state["Health"]["Status"] == "healthy", name
        users = compose.shell(["docker", "top", container["Id"], "-o", "uid,pid"])
        assert {line.split()[0] for line in users.splitlines()[1:]} == {"10001"}, name
        for bindings in container["NetworkSettings"]["Ports"].values():
            published |= {(each["HostIp"], int(each["HostPort"])) for each in bindings or ()}
    assert published == {("127.0.0.1", compose.port), ("127.0.0.1", compose.proxy_port)}


def test_a_service_speaks_only_tls_from_the_authority(compose):
    curl = ("exec", "front", "curl", "-sS")
    assert compose(*curl, "--cacert", "/public/ca.pem", "https://veil:7000/healthz") == "ok\n"
    assert "certificate" in compose(*curl, "https://veil:7000/healthz", status=60)
    assert "ok\n" not in compose(*curl, "http://veil:7000/healthz", status=None)


def test_all_that_the_landing_page_says_to_try(compose):
    page = get(compose, f"http://localhost:{compose.port}/").text
    blocks = re.findall(r"<pre>(.*?)</pre>", page, re.DOTALL)
    commands = html.unescape("\n".join(blocks)).replace("\\\n", "").splitlines()
    # Another test runs the cluster's demo.
    query, put, read, refused, logs, *simulations = (
        compose.shell(shlex.split(command)) for command in commands if "-demo" not in command
    )
    assert len(simulations) == 2 and all("kb/s" in each for each in simulations)
    assert "9.40" in query
    assert (put, read) == ("", "secret")
    assert "cannot be reached" in refused
    assert "violation" in logs
    links = re.findall(r'<a href="(.*?)"', page)
    assert len(links) > 10
    for link in links:
        assert get(compose, link).status_code == (404 if link.endswith("/b") else 200), link


def test_the_pages_work_in_the_hosts_browser(compose):
    def text_of(selector):
        """Empty between two pages."""
        script = "return document.querySelector(arguments[0])?.innerText ?? ''"
        return browser.execute_script(script, selector)

    rules = "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND"
    with chromium(rules) as browser:
        browser.get(f"http://flights.localhost:{compose.port}/")
        wait_until(lambda: text_of("#origin"))
        browser.find_element(By.ID, "search").click()
        wait_until(lambda: "rounds" in text_of("#seen").lower() or text_of("#error"))
        assert not text_of("#error")
        for name in ("lantern.example", "hidden.example"):
            browser.get(f"http://veil.localhost:{compose.port}/")
            browser.find_element(By.ID, "address").send_keys(name)
            browser.find_element(By.ID, "go").click()
            wait_until(lambda: browser.find_elements(By.CSS_SELECTOR, "[data-state=loaded]"))
        browser.get(f"http://garbler.localhost:{compose.port}/")
        browser.find_element(By.NAME, "number").send_keys("41")
        other = f"curl -sS -H Host:evaluator.localhost -d number=42 127.0.0.1:{compose.port}"
        with compose.meanwhile(other.split()) as answer:
            browser.find_element(By.TAG_NAME, "button").click()
            wait_until(lambda: text_of("#result") == "The evaluator's number is larger.")
        assert "evaluator&#x27;s number is larger" in answer.result()


def test_the_landing_page_runs_each_demo_and_shows_who_saw_what(compose):
    url = f"http://127.0.0.1:{compose.port}"
    assert requests.post(f"{url}/demo/jedi", timeout=60).status_code == 403
    with chromium() as browser:
        browser.get(url)
        for system in SYSTEMS:
            button = browser.find_element(By.CSS_SELECTOR, f"button[value={system}]")
            button.click()
            wait_until(button.is_enabled, timeout=600)
            story = browser.find_element(By.CSS_SELECTOR, f"button[value={system}] + .story")
            assert "Done in" in story.text, story.text
            assert story.find_elements(By.CLASS_NAME, "ok")
            assert len(story.find_elements(By.TAG_NAME, "tr")) >= 2


def test_each_profile_has_one_system(compose):
    def services(*flags):
        return set(compose(*flags, "config", "--services").split())

    shared = {"setup", "front", "demos"}
    own = [services("--profile", system) - shared for system in SYSTEMS]
    assert sorted(name for names in own for name in names) == sorted(services() - shared)


def test_a_profile_starts_one_system_alone():
    with started("--profile", "ghostor") as alone:
        names = {service_of(container) for container in alone.containers()}
        assert names == {"setup", "front", "demos", "ghostor", *(f"witness-{n}" for n in "123")}
        assert "ok: Alice reads Bob's correction" in alone.demo("ghostor")
        assert "provider-" in alone.demo("splinter", status=1)


def test_a_stopped_provider_is_named(compose):
    compose("stop", "provider-3")
    try:
        assert re.search(r"error: .*provider-3", compose.demo("splinter", status=1))
        stopped = get(compose, f"http://provider-3.localhost:{compose.port}/metrics")
        assert (stopped.status_code, stopped.text[:26]) == (502, "provider-3 does not answer")
    finally:
        compose.start("provider-3")
    assert "ok: DuckDB gives the same answer" in compose.demo("splinter")


def test_sites_outlast_the_blinding_server(compose):
    compose("kill", "veil")
    try:
        assert "veil:7000" in compose("run", "--rm", "--no-deps", "publish", status=1)
    finally:
        compose.start("veil")
    assert compose.demo("veil").count("  ok: ") == 6


@pytest.mark.parametrize(("host", "key"), [("store-a", "note"), ("store-b", "b")])
def test_a_value_outlasts_its_riverbed_host(compose, host, key):
    assert store(compose, "PUT", key, host).status_code == 201
    compose("kill", host)
    try:
        answer = store(compose, "GET", key)
        assert answer.status_code == 502
        assert re.search("cannot (reach|be reached|connect)", answer.text), answer.text
    finally:
        compose.start(host)
    assert store(compose, "GET", key).text == host


def test_all_state_is_in_volumes(compose):
    def authority():
        return compose("exec", "front", "cat", "/public/ca.pem")

    first = authority()
    assert store(compose, "PUT", "b", "kept").status_code == 201
    compose("down")
    compose("up", "--wait", "--no-build")
    assert authority() == first
    assert store(compose, "GET", "b").text == "kept"


def test_each_party_has_its_own_cluster_and_survives_a_worker(compose):
    output = compose("run", "--rm", "cluster-demo")
    print(output)
    assert output.count("Done in") == 2
    clusters = {"provider-4", "garbler", "evaluator"}
    workers = [each for each in compose.containers() if service_of(each).endswith("-worker")]
    assert len(workers) == 2 * len(clusters)
    for worker in workers:
        (network,) = worker["NetworkSettings"]["Networks"]
        assert network.endswith(service_of(worker).removesuffix("-worker"))

    lost = next(each for each in workers if service_of(each) == "provider-4-worker")
    compose.shell(["docker", "kill", lost["Id"]])
    assert "ok: DuckDB gives the same answer" in compose.demo("splinter-cluster")
    assert "a worker was lost" in compose("logs", "provider-4")
