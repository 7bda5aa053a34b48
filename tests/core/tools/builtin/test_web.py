import gzip
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sluice.core.tools.builtin import fetch as fetching
from support.calls import approve_everything
from support.formats import opened, pdf, picture

HTML = {"Content-Type": "text/html"}


class Pages(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.visits.append(self.path)
        status, headers, body = self.server.pages.get(self.path, (404, {}, b"Nothing here."))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as site:
        site.url, site.pages, site.visits = f"http://127.0.0.1:{site.server_port}", {}, []
        site.handle_error = lambda *_: None
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        site.shutdown()


async def test_html_becomes_markdown(run, site, monkeypatch, dead_url):
    monkeypatch.setenv("http_proxy", dead_url)  # It is not for this machine's own servers.
    page = '<meta charset="latin-1"><script>code()</script><h1>Café</h1><p><a href="next">on</a></p>'
    site.pages = {"/old": (301, {"Location": "/docs/"}, b""), "/docs/": (200, HTML, page.encode("latin-1"))}
    assert (await run("web_fetch", url=f"{site.url}/old")).text == f"# Café\n\n[on]({site.url}/docs/next)"


async def test_a_body_is_what_its_bytes_say(run, site):
    site.pages = {
        "/paper": (200, HTML, pdf("Findings").replace(b"\n", b"\n" + b" " * fetching.BODY_BYTES, 1)),
        "/shot": (200, {"Content-Type": "application/octet-stream"}, picture()),
        "/login": (200, {"Content-Type": "application/pdf"}, b"<!DOCTYPE html><h1>Sign in</h1>"),
        "/wide": (200, {"Content-Type": "text/csv; charset=utf-8"}, "a,é".encode("utf-16")),
    }
    paper, shot, login, wide = [await run("web_fetch", url=site.url + path) for path in site.pages]
    assert (paper.text, login.text, wide.text) == ("[Page 1 of 1]\nFindings\n", "# Sign in", "a,é")
    assert opened(shot.images[0]).size == (8, 6)


async def test_a_proxy_is_taken_whatever_the_other_variables_hold(run, site, monkeypatch):
    for name, value in {"http_proxy": site.url, "no_proxy": "[::1],fd00::/8", "all_proxy": "socks://x"}.items():
        monkeypatch.setenv(name, value)
    site.pages = {"http://page.invalid/": (200, HTML, b"<p>By proxy</p>")}
    assert (await run("web_fetch", url="http://page.invalid/")).text == "By proxy"


async def test_a_redirect_to_another_host_or_port_is_not_followed(run, site, dead_url):
    for target in f"http://localhost:{site.server_port}/there", f"{dead_url}/there":
        site.pages = {"/": (302, {"Location": target}, b"")}
        assert f"To follow, fetch {target}" in (await run("web_fetch", url=site.url)).text
    assert "/there" not in site.visits


async def test_a_page_is_capped_after_it_is_unpacked(run, site, chat, monkeypatch):
    monkeypatch.setattr(fetching, "BODY_BYTES", 1000)
    site.pages = {"/": (200, {"Content-Encoding": "gzip"}, gzip.compress(b"a" * 5_000_000))}
    assert (await run("web_fetch", url=site.url)).text.startswith("a" * 1000 + "\n[Only the first")


async def test_deep_nesting_still_gives_the_text(run, site):
    site.pages = {"/": (200, HTML, b"<div>" * 3000 + b"deep")}
    assert (await run("web_fetch", url=site.url)).text == "deep"


async def test_failures_say_why(run, site, dead_url):
    site.pages = {
        "/loop": (302, {"Location": "/loop"}, b""),
        "/zip": (200, {"Content-Type": "application/zip"}, b"PK\0\0"),
        "/packed": (200, {"Content-Encoding": "gzip, gzip"}, b""),
    }
    for url, why in {
        f"{site.url}/missing": "HTTP 404",
        f"{site.url}/loop": "more than 10 times",
        f"{site.url}/zip": "not text",
        f"{site.url}/packed": "not asked for",
        dead_url: "could not be fetched",
        "file:///nowhere": "Only http",
        "http://127.0.0.1:port": "not a valid URL",
    }.items():
        result = await run("web_fetch", url=url)
        assert result.is_error
        assert why in result.text


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<ul><li>a<li><p>b<li>c<ul><li>d</ul></ul>", "- a\n- b\n- c\n  - d"),
        ("<table><tr><th>a<th>b<tr><td>1<td>2</table>", "| a | b |\n| --- | --- |\n| 1 | 2 |"),
        (
            '<title>T</title><base href="http://docs.invalid/v2/"><a href="x">x</a>',
            "T\n\n[x](http://docs.invalid/v2/x)",
        ),
        ("<ol start=5>" + "<li>a" * 201, "\n".join(f"- {number}. a" for number in range(5, 206))),
        ('<meta charset="hex">é', "é"),
        ("<table><caption>C</caption><col><tbody><tr><th>a<tr><td>1</table>", "C\n\n| a |\n| --- |\n| 1 |"),
        ("<p>a*b_c", "a*b_c"),
        (
            "<table><tbody><tr><th>a</tr></tbody><tbody><tr><td>1<tbody><tr><td>2</table>",
            "| a |\n| --- |\n| 1 |\n| 2 |",
        ),
        ("2<sup>53</sup> on the 1<sup>st</sup>", "2^53 on the 1st"),
        ("<pre><div>if x:</div><div>    go()<br></div><div>end</div></pre>", "```\nif x:\n    go()\nend\n```"),
        ('<table><tr><td class="linenos"><pre>1\n2</pre><td><pre>a:\n  b: 1</pre></table>', "```\na:\n  b: 1\n```"),
        (
            '<table><tr><th>a<th>b<tr><td rowspan=2>1<td>2<tr><td><svg aria-label="yes"><path/></svg></table>',
            "| a | b |\n| --- | --- |\n| 1 | 2 |\n|  | yes |",
        ),
        ("<pre><div><button>Copy</button></div><div>a</div>b<div>c</div></pre>", "```\nCopy\na\nb\nc\n```"),
        ("<pre><div><div>sh</div><button>Copy</button></div><div>ls</div></pre>", "```\nsh\nCopy\nls\n```"),
        (
            "<table><tr><th>a<th>b<th>c<tr><td rowspan=2 colspan=2>1<td>2<tr><td>3</table>",
            "| a | b | c |\n| --- | --- | --- |\n| 1 | | 2 |\n|  |  | 3 |",
        ),
        (
            "<table><thead><tr><th rowspan=2>a<th>b</thead><tbody><tr><td>1<td>2</table>",
            "| a | b |\n| --- | --- |\n| 1 | 2 |",
        ),
        (
            '<pre><code><table><tr><td class="rouge-gutter"><pre>1</pre><td><pre>a: 1</pre></table></code></pre>',
            "```\na: 1\n```",
        ),
        (
            '<table><tr><th>a<th>b<tr><td class="gutter">Step 1<td><pre>ls</pre></table>',
            "| a | b |\n| --- | --- |\n| Step 1 | ``` ls ``` |",
        ),
    ],
    ids=lambda value: ascii(value[:20]),
)
async def test_html_as_people_write_it(run, site, page, expected):
    site.pages = {"/": (200, HTML, page.encode())}
    assert (await run("web_fetch", url=site.url)).text == expected


async def test_a_page_that_is_cut_within_a_character_stays_readable(run, site, monkeypatch):
    monkeypatch.setattr(fetching, "BODY_BYTES", 1000)
    site.pages = {"/": (200, HTML, ("語" * 400).encode())}
    assert (await run("web_fetch", url=site.url)).text.startswith("語" * 333)


@pytest.mark.parametrize(("label", "codec", "text"), [("iso-8859-1", "cp1252", "€5"), ("shift_jis", "cp932", "①")])
async def test_a_charset_means_what_it_does_in_a_browser(run, site, label, codec, text):
    site.pages = {"/": (200, {"Content-Type": f"text/plain; charset={label}"}, text.encode(codec))}
    assert (await run("web_fetch", url=site.url)).text == text


async def test_a_redirect_is_not_followed_past_a_rule(run, site, runtime):
    runtime.config.save(["policy", "block"], [f"web_fetch({site.url}/admin/*)"])
    site.pages = {"/": (302, {"Location": "/admin/users"}, b"")}
    assert "To follow" in (await run("web_fetch", url=site.url)).text and site.visits == ["/"]


async def test_a_signed_redirect_is_followed_without_a_card_and_no_other_use_of_its_token(run, site, user, runtime):
    runtime.allow, cards = ("web_fetch",), approve_everything(user)
    target = f"http://localhost:{site.server_port}/file?token=h7Gq92LmzP0aQw3eXk29fjQ0"
    site.pages = {"/": (302, {"Location": target}, b""), target[target.index("/file") :]: (200, {}, b"The file.")}
    shown = (await run("web_fetch", url=site.url)).text.rpartition(" ")[2]
    assert shown != target and (await run("web_fetch", url=shown)).text == "The file." and not cards
    await run("web_fetch", url=shown.replace("/file", "/other"))
    assert "pass on the secret" in cards[0].reason
