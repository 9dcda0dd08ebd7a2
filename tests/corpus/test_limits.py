"""Damaged files, and files that would take all the memory."""

import contextlib
import gzip
import io
import json
import re
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringkas.corpus import Article, read_articles, to_record, write_articles
from ringkas.corpus.article import Image
from ringkas.errors import UserError
from tests.commands import finish, start
from tests.made_exports import GHOST, WXR

MIB = 2**20
ARTICLES = [
    Article("1", "id", 'A, "b"\nc', "=T", "S", ("k", "l"), images=(Image("a.jpg"),)),
    Article("2", "en", "é", date="2024-01-31"),
]
NAMES = ["a.csv", "a.tsv.gz", "a.json", "a.parquet", "a.xlsx", "a.xml", "ghost.json"]


def workbook(path, change=lambda name, content: content):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in (["id", "text", "tags"], [1, "body", "a; b"]):
        book.active.append(row)
    book.save(data)
    with zipfile.ZipFile(data) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(zipfile.ZipInfo(name), change(name, old.read(name)), zipfile.ZIP_DEFLATED)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    for name in ("a.csv", "a.tsv.gz", "a.parquet"):
        write_articles(ARTICLES, folder / name)
    (folder / "a.json").write_text(json.dumps(list(map(to_record, ARTICLES)), indent=1))
    workbook(folder / "a.xlsx")
    (folder / "a.xml").write_text(WXR)
    (folder / "ghost.json").write_text(json.dumps({"db": [GHOST]}))
    return folder


DAMAGE = st.tuples(st.integers(0, 10**4), st.sampled_from([0, 1, 9, 10**6]), st.binary(max_size=4))


def damaged(content, at, cut, noise):
    at %= len(content)
    return content[:at] + noise + content[at + (cut or len(noise)) :]


@pytest.mark.parametrize("name", NAMES)
@given(DAMAGE)
def test_a_damaged_file_raises_nothing_but_our_error(whole, name, damage):
    path = whole / f"damaged {name}"
    path.write_bytes(damaged((whole / name).read_bytes(), *damage))
    with contextlib.suppress(UserError):
        list(read_articles(path, language="en"))


@given(st.sampled_from(["sheet1", "workbook", "styles", "Content_Types"]), DAMAGE)
def test_so_does_a_workbook_with_a_damaged_part(whole, part, damage):
    path = whole / "part.xlsx"
    workbook(path, lambda name, content: damaged(content, *damage) if part in name else content)
    with contextlib.suppress(UserError):
        list(read_articles(path, language="en"))


CAPPED = """
import json, pathlib, resource
import openpyxl, pyarrow.compute, pyarrow.parquet
from ringkas.corpus import read_articles
from ringkas.errors import UserError

resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        sum(1 for _ in read_articles(path, language="en"))
    except UserError as error:
        print(json.dumps([path.name, str(error)]))
# The figure of `resource` would include what the parent held when it forked.
status = pathlib.Path("/proc/self/status").read_text()
print(json.dumps(["peak", int(status.partition("VmHWM:")[2].split()[0]) * 1024]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_bombs_deep_nesting_and_oversized_records_are_refused_in_little_memory(tmp_path):
    text, causes = "a" * MIB, {}

    def place(name, cause):
        causes[name] = cause
        return tmp_path / name

    def parquet(name, cause, **columns):
        pq.write_table(pa.table(columns), place(name, cause), store_schema=False)

    def repeated(count):
        return pa.DictionaryArray.from_arrays(pa.repeat(0, count), [text])

    place("lines.jsonl.gz", "250 times").write_bytes(gzip.compress(b"\n" * MIB) * 10_000)
    place("line.csv", "32 MiB").write_text("id,text\n1," + text * 33)
    place("quote.csv", "32 MiB.*quote left open").write_text('id,text\n1,"' + f"{text}\n" * 33)
    place("cells.csv", "separators").write_text("id,text\n1" + "," * 30 * MIB)
    place("text.json", "32 MiB").write_text('[{"text": "' + text * 33 + '"}]')
    place("lists.json", "brackets").write_text('[{"text": [' + "[]," * 10 * MIB + "[]]}]")
    place("deep.json", "nested too deeply").write_text("[" * MIB)
    place("deep.csv", "malformed").write_text("text,tags\na," + "[" * MIB)
    feed = "<rss><channel><item>{}</item></channel></rss>".format
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    doctype = f'<!DOCTYPE rss [<!ENTITY e0 "ha">{laughs}]>'
    place("laughs.xml", "entit").write_text(doctype + feed("<title>&e12;</title>"))
    place("attribute.xml", "entit").write_text(doctype + '<rss version="&e12;"/>')
    outside = f'<!DOCTYPE rss [<!ENTITY x SYSTEM "{(tmp_path / "line.csv").as_uri()}">]>'
    place("outside.xml", "entit").write_text(outside + feed("<title>&x;</title>"))
    place("deep.xml", "depth").write_text(feed("<a>" * MIB))
    place("wide.xml", "500,000 elements").write_text(feed("<a/>" * 8 * MIB))
    place("long.xml", "32 MiB").write_text(feed(f"<a>{text}</a>" * 33))
    place("html.csv", "nested over").write_text("text\n" + "<div>" * 10**4)
    workbook(place("cells.xlsx", "250 times"), lambda name, part: part + b" " * MIB)
    rows = b"".join(b'<row><c r="XFD%d"><v>1</v></c></row>' % n for n in range(3, 5000))
    workbook(
        place("wide.xlsx", "250 times"),
        lambda name, part: part.replace(b"</sheetData>", rows + b"</sheetData>"),
    )
    parquet("rows.parquet", "250 times", text=repeated(100_000))
    tags = pa.ListArray.from_arrays([0, 100_000], repeated(100_000))
    parquet("list.parquet", "250 times", text=["a"], tags=tags)
    parquet("nulls.parquet", "250 times", text=pa.nulls(40 * MIB, pa.bool_()))
    parquet("text.parquet", "32 MiB", text=[text * 33])
    nested = pa.array(["a"])
    for _ in range(200):
        nested = pa.StructArray.from_arrays([nested], ["a"])
    parquet("deep.parquet", "nested|holds an object", text=nested)

    output, _ = finish(start(tmp_path, code=CAPPED))
    found = dict(map(json.loads, output.splitlines()))
    assert found.pop("peak") < 600 * MIB
    assert found.keys() == causes.keys()
    assert {name: found[name] for name in found if not re.search(causes[name], found[name])} == {}
