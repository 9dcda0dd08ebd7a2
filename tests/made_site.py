"""Web pages, and a site on loopback that serves them and remembers what it was asked."""

import contextlib
import http.server
import json
import threading
import time

PARAGRAPHS = (
    "Heavy rain shut the old bridge on Monday, and the council sent all traffic round by the mill.",
    "Engineers said that the river had washed gravel from under two piers, and that repairs would "
    "take until spring.",
    "Shopkeepers on the far bank fear a lean winter, as most of their customers come on foot.",
)
MENU = "<nav><ul><li><a href='#top'>Home</a></li><li><a href='#sport'>Sport</a></li></ul></nav>"


def page(head="", body="", language="en"):
    return (
        f"<!DOCTYPE html><html lang='{language}'><head>{head}</head><body>{MENU}{body}"
        "<footer><p>Copyright The Valley Post. All rights reserved.</p></footer></body></html>"
    )


def story(title="Bridge shut", paragraphs=PARAGRAPHS, more=""):
    text = "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)
    return f"<main><article><h1>{title}</h1>{text}{more}</article></main>"


def json_ld(value):
    return f"<script type='application/ld+json'>{json.dumps(value)}</script>"


def links(*addresses):
    return "<ul>" + "".join(f"<li><a href='{each}'>More</a></li>" for each in addresses) + "</ul>"


def news(name, *addresses):
    """An article whose title is `name`, with links."""
    paragraphs = [f"This is the story that is filed as {name}.", *PARAGRAPHS]
    head = json_ld({"@type": "NewsArticle", "headline": name})
    return page(head, story(name, paragraphs) + links(*addresses))


def redirect(target):
    return 302, {"Location": target}, b""


@contextlib.contextmanager
def serve():
    """Set `site.pages[path]` to a page, to (status, headers, body), or to a function for either."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            site.asked.append(self.path)
            site.times.append(time.monotonic())
            answer = site.pages.get(self.path, (404, {}, b""))
            answer = answer() if callable(answer) else answer
            if isinstance(answer, str):
                answer = 200, {"Content-Type": "text/html; charset=utf-8"}, answer.encode()
            status, headers, body = answer
            with contextlib.suppress(ConnectionError):
                self.send_response(status)
                for name, value in {**headers, "Content-Length": len(body)}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        site.pages, site.asked, site.times = {}, [], []
        site.url = f"http://127.0.0.1:{site.server_port}"
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()
