import json

import esprima
import pytest
from bs4 import BeautifulSoup

import hushkit
from hushkit import veil
from hushkit.veil.publisher.static_host import plain_host
from tests.veil.browsing import FIXTURES, write_site


def compiled(site, key="/index.html"):
    return site._objects[site._root.entries[key].hash].decode()


def build(folder, files, **options):
    files = {"index.html": "<p>", **files}
    return veil.compile_site(write_site(folder, files), name="a.example", **options)


def test_an_independent_parser_finds_no_address_left_to_fetch():
    site = veil.compile_site(FIXTURES / "features", name="a.example")
    soup = BeautifulSoup(compiled(site), "html.parser")
    values = [
        tag[name]
        for tag in soup.find_all(True)
        for name in ("src", "srcset", "href", "poster", "action", "srcdoc")
        if tag.has_attr(name) and not (tag.name == "a" and ":" not in tag[name])
    ]
    assert len(values) > 10 and all(v.startswith(("\ufdd0", "about:")) for v in values)
    assert all(tag["autocomplete"] == "off" for tag in soup.select("form, input, textarea"))
    assert "dot.png" not in compiled(site, "/css/main.css")


def test_the_report_names_a_file_that_differs_in_case_or_composition(tmp_path):
    page = '<!doctype html><meta charset=utf-8><img src="caf\xe9.png"><a href=help/><img src=z.png>'
    files = {"index.html": page, "cafe\u0301.png": "", "Help/index.html": "<!doctype html>"}
    reasons = {finding.reference: finding.reason for finding in build(tmp_path, files).findings}
    assert "cafe\u0301.png differs only" in reasons["caf\xe9.png"]
    assert "Help/index.html differs only" in reasons["help/"]
    assert reasons["z.png"] == "no such file"


def test_the_report_gives_file_and_line(tmp_path):
    page = """<!doctype html><p>About lost.png
<img src="lost.png"><script src="https://cdn.invalid/a.js?a=1&amp;b=2"></script>
<a href="mailto:a@b.invalid">a</a>
<img src="lost.png"><form method=post action="/send"></form>
<script type=module src=m.js></script>"""
    files = {"index.html": page, "s/a.css": "\n\np { background: url(no.png) }"}
    site = build(tmp_path, files | {"m.js": "\nimport 'bare'; new WebSocket(x)"})
    assert {finding[:4] for finding in site.findings} == {
        ("index.html", 2, "missing", "lost.png"),
        ("index.html", 2, "third-party", "https://cdn.invalid/a.js?a=1&b=2"),
        ("index.html", 3, "outside-link", "mailto:a@b.invalid"),
        ("index.html", 4, "missing", "lost.png"),
        ("index.html", 4, "unsupported", "/send"),
        ("m.js", 2, "missing", "bare"),
        ("m.js", 2, "unsupported", "WebSocket"),
        ("s/a.css", 3, "missing", "no.png"),
    }


@pytest.mark.parametrize(
    ("text", "declaration", "codec"),
    [
        ("Привет", "<meta charset=windows-1251>", "cp1251"),
        ("相談①", '<meta http-equiv=Content-Type content="text/html; charset=Shift_JIS">', "cp932"),
        ("“café”", "<!-- <meta charset=koi8-r> --><meta charset=iso-8859-1>", "cp1252"),
        ("“café”", "", "cp1252"),
        ("£5", "", "cp1252"),
        ("Да", "<meta charset=koi8-r>", "koi8-r"),
        ("héllo", "", "utf-16"),
        ("héllo", "<meta charset=utf-16>", "utf-8"),
    ],
)
def test_encodings(tmp_path, text, declaration, codec):
    page = f"{declaration}<script src=a.js></script><p>{text}"
    site = build(tmp_path, {"index.html": page.encode(codec), "a.js": f"'{text}'".encode(codec)})
    assert f"<p>{text}</p>" in compiled(site) and compiled(site, "/a.js") == f"'{text}'"


@pytest.mark.parametrize(
    ("name", "text", "codec", "page"),
    [
        ("a.js", "write('<meta charset=iso-8859-1>é')", "utf-8", "utf-8"),
        ("a.js", "x = 'é'", "utf-8", "windows-1251"),
        ("a.js", "x = 'é'", "utf-8-sig", "windows-1251"),
        ("a.css", '@charset "koi8-r"; a { content: "Да" }', "koi8-r", "utf-8"),
        ("a.css", '@charset "iso-8859-2"; a { content: "ś" }', "iso-8859-2", "utf-8"),
        ("a.js", "title = 'Un café à la crème, s’il vous plaît'", "cp1252", "utf-8"),
        ("a.js", "", "utf-8", "utf-8"),
    ],
)
def test_a_file_in_another_encoding_than_its_page(tmp_path, name, text, codec, page):
    site = build(tmp_path, {"index.html": f"<meta charset={page}>", name: text.encode(codec)})
    assert compiled(site, f"/{name}") == text


@pytest.mark.parametrize(
    "source",
    [
        "x = a ? location : window.location\n(y)",
        "a\nlocation.reload()\nwindow.location = b; location += c",
        "function f(location, {location: q}, ...r) { return(r).location.x }",
        "for (location in a); try {} catch (location) {} class location {}; location: for (;;);",
        "var {location} = window, o = {location, top: 1}; typeof location; new a.location.B()",
        "import location, {a as top} from './a.js'; export {location}; export * from './a.js'",
        "eval(location); (0, eval)(a); new window.eval(); window[location] = self[a, b]; x = eval",
        "if (top != self) top.location = self.location; parent.postMessage(window.top.location)",
    ],
)
def test_rewritten_scripts_still_parse(tmp_path, source):
    output = compiled(build(tmp_path, {"a.js": source}), "/a.js")
    (esprima.parseModule if source.startswith("import") else esprima.parseScript)(output)


def test_strings_and_comments_are_left_alone(tmp_path):
    source = "a = 'location.href' + `import('x') top` + /location/ // window.location\n"
    assert compiled(build(tmp_path, {"a.js": source}), "/a.js") == source


def test_a_crawl_follows_the_site_and_takes_third_parties_only_on_request(tmp_path):
    cdn = {"font.css": "p { background: url(deep.png) }", "deep.png": "x"}
    with plain_host(write_site(tmp_path / "cdn", cdn)) as third:
        files = {
            "docs/index.html": f"""<link rel=stylesheet href="http://{third}/font.css">
                <a href=more>more</a><a href=/shop.html>shop</a><script src=/a.js></script>""",
            "docs/more/index.html": "<p>More",
            "a.js": "fetch('list.json')",
            "docs/list.json": "[]",
            "shop.html": "<p>Shop",
        }
        with plain_host(write_site(tmp_path / "site", files)) as origin:
            url = f"http://{origin}/docs"
            alone = veil.compile_site(url, name="a.example")
            whole = veil.compile_site(url, name="a.example", include=[str(third)])
    own = {"/docs/", "/docs/more/", "/a.js", "/docs/list.json"}
    assert alone._root.entries.keys() == own
    assert {finding.kind for finding in alone.findings} == {"third-party", "missing"}
    assert whole._root.entries.keys() - own == {f"http://{third}/{name}" for name in cdn}
    assert whole._root.redirects["/"] == "/docs/"


def test_a_crawl_reads_sitemaps_and_finds_the_hosts_fallback(tmp_path):
    files = {
        "index.html": "<p>Home",
        "robots.txt": "Sitemap: https://public.example/maps/all.xml",
        "maps/all.xml": "<sitemapindex><loc>https://public.example/maps/a.xml</loc></sitemapindex>",
        "maps/a.xml": "<urlset><url><loc> https://public.example/alone.html </loc></url></urlset>",
        "alone.html": "<p>No page links here",
        "_redirects": "/* /index.html 200",
    }
    with plain_host(write_site(tmp_path, files)) as origin:
        site = veil.compile_site(f"http://{origin}/", name="a.example")
    assert site._root.entries.keys() == {"/", "/alone.html", "/200.html"}


def test_private_files_stay_at_home(tmp_path):
    outside = write_site(tmp_path / "outside", {"used.js": "1", "unused.txt": "secret"})
    folder = write_site(tmp_path / "site", {".git/config": "secret"})
    veil.generate_key(folder / "publisher.key")
    for name in ("used.js", "unused.txt"):
        (folder / name).symlink_to(outside / name)
    (folder / "loop").symlink_to(folder)
    page = "<script src=used.js></script><img src=../outside/unused.txt><a href=unused.txt>"
    site = build(folder, {"index.html": page})
    assert site._root.entries.keys() == {"/index.html", "/used.js", "/publisher.key.pub"}


def test_a_web_servers_programs_are_not_published(tmp_path):
    secret = {
        "forms/contact.php": "<?php $smtp_password = 'quillwort';",
        "Config.PHP.bak": "\ufeff<?\r\n$password = 'quillwort';",
        "config.inc": "<?php $password = 'quillwort';",
        "#db.php#": "<?php $password = 'quillwort';",
        "db.inc.php.1": "<?php $password = 'quillwort';",
        "mail.asp": '<html><% password = "quillwort" %>',
        "cgi-bin/mail.cgi": "#!/usr/bin/perl\n$password = 'quillwort';",
    }
    public = {"mirrored.php": "<?xml version='1.0'?><p>Output", "lesson.php.txt": "<?php echo 1;"}
    site = build(tmp_path, secret | public)
    assert site._root.entries.keys() == {f"/{name}" for name in (*public, "index.html")}
    assert {finding.file for finding in site.findings if finding.kind == "skipped"} == {*secret}


def test_settings_databases_and_backups_are_published_only_if_the_site_names_them(tmp_path):
    left = ["prod.env", "backup.sql.gz", "data/users.db", "app.py", "index.html.bak", "notes.txt~"]
    used = ["data/places.sqlite", "my lesson.py"]
    texts = {
        "app.js": "fetch(base + 'places.sqlite')",
        "lessons.html": "<a href='my%20lesson.py'>Source</a>",
    }
    site = build(tmp_path, dict.fromkeys(left + used, "quillwort") | texts)
    assert site._root.entries.keys() == {f"/{name}" for name in (*used, *texts, "index.html")}
    assert {finding.file for finding in site.findings if finding.kind == "skipped"} == {*left}


def test_a_projects_folder_does_not_pass_for_its_site(tmp_path):
    (tmp_path / "public").mkdir()
    (tmp_path / "public/index.html").write_text("<p>Home")
    with pytest.raises(hushkit.UsageError, match="its public/ has one"):
        veil.compile_site(tmp_path, name="example.org")


def test_an_exit_link_is_spelled_as_browsers_do_or_refused(tmp_path):
    site = build(tmp_path, {}, exit_links=[" HTTPS://Weather.example/Today", "about:blank"])
    assert site._root.options.exit_links == ["https://weather.example/Today", "about:blank"]
    for link in ("weather.example", "www.weather.example/a:b", ""):
        with pytest.raises(hushkit.UsageError, match="is not a URL"):
            build(tmp_path, {}, exit_links=[link])


def test_a_private_key_is_found_anywhere_in_a_file(tmp_path):
    def pem(label, headers=""):
        return f"-----BEGIN {label}-----\n{headers}{'MIIE' * 16}\n-----END {label}-----\n"

    secret = {
        "chain.pem": pem("CERTIFICATE") + pem("PRIVATE KEY"),
        "export.pem": "Bag Attributes\r\n" * 9 + pem("RSA PRIVATE KEY").replace("\n", "\r\n"),
        "curve": pem("EC PARAMETERS") + pem("EC PRIVATE KEY"),
        "locked.key": pem("RSA PRIVATE KEY", "Proc-Type: 4,ENCRYPTED\nDEK-Info: AES,00\n\n"),
        "ring.asc": pem("PGP PRIVATE KEY BLOCK", "\n"),
        "short.js": "-----BEGIN PRIVATE KEY-----\nMIIE\n",
        "account.json": json.dumps({"private_key": pem("PRIVATE KEY")}),
    }
    public = {
        "certificate.pem": pem("CERTIFICATE"),
        "manual.html": f"<pre>{pem('PRIVATE KEY')}",
        "notes.txt": "A key starts with -----BEGIN PRIVATE KEY----- and must stay at home.",
    }
    site = build(tmp_path, secret | public)
    assert site._root.entries.keys() == {f"/{name}" for name in (*public, "index.html")}
    assert {finding.file for finding in site.findings if finding.kind == "skipped"} == {*secret}


def test_bad_input_is_explained(tmp_path):
    with pytest.raises(hushkit.Error, match="holds no HTML page"):
        veil.compile_site(tmp_path, name="a.example")
    with pytest.raises(hushkit.Error, match="is not a folder"):
        veil.compile_site(tmp_path / "nothing", name="a.example")
    with pytest.raises(hushkit.Error, match="not a site name"):
        veil.compile_site(tmp_path, name="../a")
    with pytest.raises(hushkit.Error, match="nested too deeply"):
        build(tmp_path, {"a.css": "[" * 5000})
