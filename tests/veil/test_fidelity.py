"""Pages that could tell, or would suffer, that they were rewritten. The oracle is a plain visit."""

import io

import pytest
from PIL import Image

from hushkit import veil
from hushkit.veil.audit.pictures import pixel_difference
from hushkit.veil.audit.visitor import PlainVisitor, VeilVisitor
from hushkit.veil.publisher.static_host import plain_host
from tests.veil.browsing import Server, dialog, until, visit, write_site

NAME = "fidelity.example"


def picture(width, colour, kind="PNG"):
    stream = io.BytesIO()
    Image.new("RGB", (width, width // 2), colour).save(stream, kind)
    return stream.getvalue()


def sprite(colour):
    return f"""<svg xmlns="http://www.w3.org/2000/svg"><style>.own {{ fill: {colour} }}</style>
        <symbol id="a" viewBox="0 0 9 9"><rect class="own" width="9" height="5"/>
        <rect y="5" width="9" height="4" fill="currentColor"/></symbol></svg>"""


MISNESTED = [
    "<a href=1><table><a href=2>in</table>after",
    "<table><form id=f><tr><td><input name=a></td></tr></form></table><p>&copy 1 < 2",
    "<form id=f><div></form><form id=g><input name=a></div></form><textarea>\n\n<b></textarea>",
    "<p><b><i>one</b>two</p>three<h1><span><h2>x</h1><svg><title>t</title><path/></svg><nobr>",
]
OUTLINE = """const outline = (node) => node.data ?? [node.localName, node.form?.id ?? null,
    ...[...node.childNodes].filter((child) => child.nodeType !== 8).map(outline)];
    return outline(document.body)"""
CHECKS = {
    "addresses": """<link rel=stylesheet href=a.css><img id=a src=s.png><p id=b class=b>
        <p id=c style="background: url(l.png)"><script>onload = async () => window.result = [
        a.currentSrc, a.outerHTML, document.styleSheets[0].href,
        getComputedStyle(b).backgroundImage,
        /blob:/.test(c.style.backgroundImage + document.body.innerHTML.split("<script")[0]),
        (await fetch("a.css")).clone().url, location instanceof Location,
        String(new XMLHttpRequest),
        a.attributes.src.value, new XMLSerializer().serializeToString(a),
        performance.getEntriesByType("navigation")[0].name,
        Storage.prototype.getItem.call(localStorage, "none"), (await import("./lib.js")).place,
        XMLHttpRequest.name, Worker.name, Object.prototype.toString.call(location)]</script>""",
    # Each has addresses of its own, since a browser prefers a larger image that it has cached.
    "candidates": """<img id=a src=l.png sizes="(min-width: 9999px) 50vw, calc(10em + 40px)"
        srcset="s.png?a 200w, m.png?a 800w, l.png?a 1600w">
        <img id=b srcset="m.png?b 2x" src=s.png?b>
        <picture><source media="(max-width: 9px)" srcset=l.png>
        <source type=image/x-none srcset=l.png>
        <source srcset="m.png"><img id=c src=l.png></picture><script>
        const made = Object.assign(new Image(), {sizes: "700px",
          srcset: a.srcset.replaceAll("?a", "?c")});
        const images = [a, b, c, made];
        setInterval(() => images.every((i) => i.naturalWidth) &&
          (window.result = images.map((i) => [i.currentSrc, i.naturalWidth])), 20)</script>""",
    "measured-at-load": """<img id=a srcset="m.png?d 1x, l.png?d 1x 1x, s.png?d 1x">
        <picture><source srcset="l.png?d 0w"><img id=b src=s.png?e></picture>
        <script>onload = () => window.result = [a.naturalWidth, b.naturalWidth]</script>""",
    "reflection": """<script>const failure = (act) => { try { act() } catch (e) { return e.name } };
        const link = (href) => Object.assign(document.createElement("a"), {href});
        const parsed = new DOMParser().parseFromString("", "text/html"), sent = new XMLHttpRequest;
        sent.open("GET", "a.css"); sent.send();
        Object.defineProperty(sessionStorage, "defined", {value: 1});
        document.cookie = ""; document.cookie = "seen=1";
        const seen = [parsed.URL, link("http://a:b/").protocol, link("data:,a").protocol,
          failure(() => sent.send()), failure(() => location.assign("//")),
          failure(() => localStorage.getItem()), sessionStorage.getItem("defined"), document.cookie,
          new StorageEvent("storage", {storageArea: localStorage}).storageArea === localStorage];
        document.cookie = "seen=; max-age=0";
        const base = Object.assign(document.createElement("base"), {href: "app/"});
        document.head.append(base);
        window.result = [...seen, base.href, link("deep").href]</script>""",
    "ended-transaction": """<script src=notes.js></script><script>connect().then((db) => {
        const store = db.transaction("notes").objectStore("notes");
        const spin = () => window.result ? db.close() : store.count().onsuccess = spin;
        spin();
        setTimeout(() => { try { store.count(); window.result = "active" }
          catch (error) { window.result = error.name } }) })</script>""",
    "late-code": """<script>const name = "loc" + "ation", w = window, local = 1;
        const script = document.createElement("script");
        script.text = "var added = location.pathname; let kept = 'location.href'";
        document.head.append(script);
        window.result = [eval("location.pathname + local"), (0, eval)("'' + location"),
          window.eval("document.location.href"), new Function("return window.location.href")(),
          (function () { "use strict"; return eval("`${location.pathname}`") })(),
          eval("(function (location) { return location })(1)"), eval("({location: 2}).location"),
          window[name].href, w[name].href, Reflect.get(document, name).href, added, kept,
          eval("document.defaultView.location.href"), Function("w", "return w.location.href")(w),
          ((view) => view[name].href)(window), (() => 1).constructor === Function]</script>""",
    "added-map": """<script>document.currentScript.after(Object.assign(
        document.createElement("script"), {type: "importmap",
          text: JSON.stringify({imports: {lib: "./lib.js"}})}))</script>
        <script type=module src=user.js></script><script type=module>import { word } from "lib";
        window.later = [word, (await import("lib")).word];
        document.head.append(Object.assign(document.createElement("script"), {type: "module",
          text: `import { word } from "lib"; window.result = [word, later, used]`}))</script>""",
    "databases": """<script src=notes.js></script><script>(async () => {
        await answer(indexedDB.deleteDatabase("notes")); await caches.delete("files");
        const db = await write(), store = db.transaction("notes", "readwrite").objectStore("notes");
        store.put({title: "lost"});
        const clash = await answer(store.add({title: "b"})).catch((error) => error.name);
        window.result = [clash, await read()] })()</script>""",
    "frames": """<iframe name=left src=kin.html></iframe><iframe name=right src=kin.html></iframe>
        <iframe sandbox=allow-scripts src=kin.html></iframe><script>
        const heard = [], hear = (news) => heard.push(news) === 4 && (window.result = heard.sort());
        localStorage.clear();
        onmessage = ({data}) => hear(data);
        onstorage = (e) => hear(`${[e.key, e.newValue, localStorage.said, e.storageArea.length]}`);
        new BroadcastChannel("news").onmessage = ({data}) => hear(data);
        onload = () => frames.left.postMessage("begin", origin)</script>""",
    "worker-databases": """<script src=notes.js></script><script>(async () => {
        await answer(indexedDB.deleteDatabase("count")); await caches.delete("counted");
        const workers = [0, 1].map(() => new Worker("counter.js"));
        const done = workers.map((worker) => new Promise((resolve) => worker.onmessage = resolve));
        const db = await count();
        await Promise.all(done);
        const all = await answer(db.transaction("n").objectStore("n").getAll());
        const cached = await (await caches.match("counted")).text();
        db.onversionchange = ({newVersion}) => {
          db.close(); window.result = [all, cached, newVersion] };
        workers[0].postMessage("upgrade") })()</script>""",
    "service-worker": """<script>navigator.serviceWorker.register("sw.js").then(
        (made) => window.result = [made.scope, navigator.serviceWorker.controller])</script>""",
}
SITE = {
    "index.html": "<!doctype html><title>Home</title><a href=leaflet.pdf>leaflet</a>",
    **{f"{name}.html": f"<!doctype html><body>{body}" for name, body in CHECKS.items()},
    **{f"misnested{n}.html": f"<!doctype html>{body}" for n, body in enumerate(MISNESTED)},
    "sprites.html": """<!doctype html><style>svg { width: 300px; height: 300px; color: teal }
        symbol rect, .own { stroke: red }</style><i id=a></i>
        <svg><use href="green.svg#a"/></svg><svg><use xlink:href="blue.svg#a"/></svg>""",
    "green.svg": sprite("green"),
    "blue.svg": sprite("blue"),
    "s.png": picture(200, "red"),
    "m.png": picture(800, "green"),
    "l.png": picture(1600, "blue"),
    "leaflet.pdf": picture(400, "teal", "PDF"),
    "a.css": ".b { background: url(m.png) }",
    "lib.js": "export const word = 'mapped', place = /http.*js/.exec(new Error().stack)[0]",
    "user.js": "import { word } from 'lib'; window.used = word",
    "sw.js": "",
    "popup.html": "<script>opener.postMessage(name, location.origin); close()</script>",
    "kin.html": """<!doctype html><a href=moved.html target=right></a><script>
        new BroadcastChannel("news").onmessage = () =>
          self.origin == "null" && top.postMessage("leak", "*");
        onmessage = ({data, origin, source}) => {
          if (data === "begin") parent.frames[1].postMessage("hello", location.origin);
          if (data === "hello") source.postMessage(`${name} heard ${origin}`, origin);
          if (!data.includes("heard")) return;
          parent.postMessage(data, origin);
          localStorage.said = "so";
          new BroadcastChannel("news").postMessage("broadcast");
          document.links[0].click() }</script>""",
    "moved.html": "<script>parent.postMessage(`${name} moved`, origin)</script>",
    "counter.js": """importScripts("notes.js");
        count().then(async (db) => { db.close();
          await (await caches.open("counted")).put("counted", new Response("yes"));
          postMessage(0) });
        onmessage = () => answer(indexedDB.open("count", 2)).then((db) => db.close())""",
    "notes.html": "<!doctype html><script src=notes.js></script>",
    "notes.js": """
        const answer = (request) => new Promise((resolve, reject) => Object.assign(request,
          {onsuccess: () => resolve(request.result), onerror: () => reject(request.error)}));
        const connect = () => answer(Object.assign(indexedDB.open("notes", 2), {
          onupgradeneeded: ({target}) => target.result
            .createObjectStore("notes", {keyPath: "id", autoIncrement: true})
            .createIndex("title", "title", {unique: true})}));
        async function write() {
          const db = await connect(), work = db.transaction("notes", "readwrite");
          const ring = {when: new Date(5), set: new Set([1n]), bytes: Uint16Array.of(7, 8)};
          ring.self = ring;
          for (const title of "cba")
            work.objectStore("notes").add({title, ring, blob: new Blob(["quillwort"])});
          work.objectStore("notes").delete(1);
          await new Promise((resolve) => work.oncomplete = resolve);
          await (await caches.open("files")).add("lib.js");
          return db;
        }
        async function count() {
          const db = await answer(Object.assign(indexedDB.open("count", 1), {
            onupgradeneeded: ({target}) =>
              target.result.createObjectStore("n", {autoIncrement: true})}));
          for (let step = 0; step < 10; step++) {
            const work = db.transaction("n", "readwrite"), store = work.objectStore("n");
            store.add(await answer(store.count()));
            await new Promise((resolve) => work.oncomplete = resolve);
          }
          return db;
        }
        async function read() {
          const store = (await connect()).transaction("notes").objectStore("notes");
          const all = await answer(store.index("title").getAll(IDBKeyRange.lowerBound("a")));
          const [{ring, blob}] = all, cached = await caches.match("lib.js?v", {ignoreSearch: true});
          return [all.map((note) => note.id + note.title), ring.self === ring, +ring.when,
            ring.set.has(1n), ring.bytes.join(), await blob.text(),
            cached.url, await cached.text()];
        }""",
    "leaving.html": "<!doctype html><script>leave = (code) => eval(code)</script>",
    "404.html": "<!doctype html><title>Lost</title>",
    "app/index.html": "<!doctype html><title>App</title>",
    "_redirects": """# a comment
        /app/*        /app/index.html  200
        /old/:year/*  /app/:year/:splat
        /gone         /index.html#end  302
        /away         https://outside.invalid/a
        /shop  id=:id /app/:id  301""",
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = write_site(tmp_path_factory.mktemp("site"), SITE)
    server = Server(tmp_path_factory.mktemp("server"), NAME)
    with server.running(), plain_host(folder) as address:
        server.publish(NAME, folder)
        server.plain, server.folder = f"http://{address}", folder
        yield server


def both_ways(page, site, path, look):
    page.enter(None)
    plain = PlainVisitor(page)
    plain.go(f"{site.plain}/{path}")
    expected = look(plain)
    return expected, look(visit(page, site.url, f"{NAME}/{path}"))


@pytest.mark.parametrize("name", CHECKS)
def test_a_script_sees_what_it_sees_plainly(loopback_browser, site, name):
    def result(visitor):
        until(visitor.browser, "window.result")
        return visitor.browser.run("return JSON.stringify(result)")

    plain, veiled = both_ways(loopback_browser, site, f"{name}.html", result)
    assert veiled == plain.replace(site.plain, f"https://{NAME}")


def test_databases_rest_encrypted_and_only_with_a_password(loopback_browser, site):
    page = loopback_browser
    visitor = visit(page, site.url, f"{NAME}/notes.html", "right")
    written = page.run("return write().then(read)")
    stored = "return navigator.locks.request('veil.vault', () => JSON.stringify(localStorage))"
    assert "notes" not in visitor.in_shell(stored)
    assert visitor.in_shell("return indexedDB.databases()") == []
    visitor.go(f"{NAME}/notes.html")
    assert page.run("return read()") == written and "quillwort" in written
    visit(page, site.url, f"{NAME}/notes.html")
    assert page.run("return indexedDB.databases()") == []


def test_only_a_site_that_names_databases_is_sent_their_code(site, tmp_path):
    plain = write_site(tmp_path, {"index.html": "<p>"})
    roots = [veil.compile_site(folder, name=NAME)._root for folder in (site.folder, plain)]
    assert [root.options.databases for root in roots] == [True, False]


def test_only_the_candidate_that_is_shown_is_delivered(site):
    assert veil.compile_site(site.folder, name=NAME)._root.entries["/candidates.html"].needs == []


def test_a_preloaded_module_comes_with_the_page_and_with_its_imports(tmp_path):
    files = {"index.html": "<link rel=modulepreload href=a.js>", "a.js": "import './b.js'"}
    root = veil.compile_site(write_site(tmp_path, files | {"b.js": ""}), name=NAME)._root
    assert root.entries["/index.html"].needs == [f"https://{NAME}/{name}.js" for name in "ab"]


def test_misnested_markup_gives_the_browsers_tree(loopback_browser, site):
    for number in range(len(MISNESTED)):
        path = f"misnested{number}.html"
        plain, veiled = both_ways(loopback_browser, site, path, lambda v: v.browser.run(OUTLINE))
        assert veiled == plain


def test_a_sprite_is_a_document_of_its_own(loopback_browser, site):
    def look(visitor):
        until(
            visitor.browser, "[...document.querySelectorAll('use')].every((u) => u.getBBox().width)"
        )
        return visitor.screenshot()

    assert pixel_difference(*both_ways(loopback_browser, site, "sprites.html", look)) < 0.001


@pytest.mark.parametrize("code", ["location = '/'", "window['loc' + 'ation'].assign('/')"])
def test_late_code_navigates(loopback_browser, site, code):
    visitor = visit(loopback_browser, site.url, f"{NAME}/leaving.html")
    visitor.navigate(lambda: loopback_browser.run("setTimeout(leave, 99, arguments[0])", code))
    assert loopback_browser.run("return document.title") == "Home"


def test_a_hosts_redirects_and_fallbacks_are_followed(loopback_browser, site):
    for typed, shown in {
        "app/deep/link?a": ["App", "/app/deep/link?a"],
        "old/2020/a/b?c": ["App", "/app/2020/a/b?c"],
        "gone": ["Home", "/index.html#end"],
        "nothing": ["Lost", "/nothing"],
    }.items():
        visit(loopback_browser, site.url, f"{NAME}/{typed}")
        script = "return [document.title, document.URL.replace(origin, '')]"
        assert loopback_browser.run(script) == shown
    assert loopback_browser.run("return fetch('/nothing').then((reply) => reply.status)") == 404
    visitor = VeilVisitor(loopback_browser, site.url)
    visitor.submit(f"{NAME}/away")
    assert "outside.invalid/a" in dialog(visitor)
    findings = veil.compile_site(site.folder, name=NAME).findings
    assert [finding.line for finding in findings if finding.file == "_redirects"] == [6]


def test_a_popup_covers_its_opener_and_answers_it(loopback_browser, site):
    visit(loopback_browser, site.url, NAME)
    loopback_browser.run("""onmessage = ({data, origin}) => window.heard = [data, origin];
        window.popup = open("popup.html", "picker", "width=300")""")
    until(loopback_browser, "window.heard && popup.closed && !document.querySelector('dialog')")
    assert loopback_browser.run("return heard") == ["picker", f"https://{NAME}"]


def test_a_pdf_opens_inside_the_cage(loopback_browser, site):
    visitor = visit(loopback_browser, site.url, NAME)
    visitor.navigate(lambda: loopback_browser.click(loopback_browser.find("a")))
    assert loopback_browser.run("return document.images[0].naturalWidth") == 2000
    start = "return fetch(document.URL).then((reply) => reply.text()).then((t) => t.slice(0, 4))"
    assert loopback_browser.run(start) == "%PDF"
