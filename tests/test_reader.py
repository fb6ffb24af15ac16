"""Files as people save them: each is read exactly, or refused with the option that reads it."""

import csv
import gzip
import io
import json
import re
import sys
import zipfile

import openpyxl
import pandas as pd
import pytest

from paravec_jax import ParavecError
from paravec_jax.data import limits
from paravec_jax.data.read_options import ReadOptions
from paravec_jax.data.reader import DocumentReader, read

HEADER = ("id", "text", "label")
ROWS = [
    ("007", "NA", "null"),
    ("8", 'She said "naïve", twice; then left', "b"),
    ("9", "Café crème costs €3\nfor the señora", "a"),
]
TEXTS = [
    "rain is due over the northern hills",
    "knead the dough for ten minutes",
    "a cold front reaches the coast tonight",
    "simmer the stock, then add salt",
    "fog will lift by late morning",
    "roast the peppers until they blister",
]
LABELS = ["weather", "food"] * 3
LABELLED = list(zip(TEXTS, LABELS, strict=True))


def format_csv(rows, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows(rows)
    return stream.getvalue()


def format_lines(template, labels=LABELS):
    pairs = enumerate(zip(TEXTS, labels, strict=True))
    return "".join(template.format(i=i, text=text, label=y) + "\n" for i, (text, y) in pairs)


def make_workbook(*sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


def make_archive(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


@pytest.fixture
def write_file(tmp_path):
    def write(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def read_pairs(path, **options):
    return [(document.text, document.label) for document in read(path, labels=True, **options)]


def read_texts(path, **options):
    return [document.text for document in read(path, **options)]


TABLE = [HEADER, *ROWS]
FRAME = pd.DataFrame(ROWS, columns=HEADER)
JSON_LINES = "\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS)
FILES = {
    "plain.csv": format_csv(TABLE),
    "bom.CSV": format_csv(TABLE).encode("utf-8-sig"),
    "excel.csv": ("sep=;\r\n" + format_csv(TABLE, delimiter=";")).encode("cp1252"),
    "unicode.tsv": format_csv(TABLE, delimiter="\t").encode("utf-16"),
    "no_bom.csv": format_csv(TABLE).encode("utf-16-le"),
    "mac.csv": format_csv(TABLE, lineterminator="\r", quoting=csv.QUOTE_ALL),
    "single_quotes.csv": format_csv(TABLE, quotechar="'", quoting=csv.QUOTE_ALL),
    "title.csv": format_csv([("Reviews, 2026",), ("Text", "", ""), (), *TABLE]),
    "wide_title.csv": format_csv([("Exported", "today", "by me"), *TABLE]),
    "gaps.csv": format_csv([HEADER, (), ROWS[0], ("", "", ""), *ROWS[1:], ()]),
    "concatenated.csv": format_csv([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "names.csv": format_csv([("ID", " Text ", "LABEL"), *ROWS]),
    "prose.csv": format_csv([("id", "remark", "label"), *ROWS]),
    "long_name.csv": format_csv([("Id", "What The Customer Wrote", "Sentiment"), *ROWS]),
    "compressed.csv.gz": gzip.compress(format_csv(TABLE).encode()),
    "lines.jsonl": f"\ufeff{JSON_LINES}\n\n",
    "columns.parquet": FRAME.to_parquet(),
    "unicode.txt": format_csv(TABLE, delimiter="\t").encode("utf-16"),
    "windows.zip": make_archive({"data/a.csv": format_csv(TABLE), "__MACOSX/._a.csv": ""}),
    "lines.json": JSON_LINES,
    "by id.json": FRAME.set_index("id").to_json(orient="index"),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    **{f"{o}.json": FRAME.to_json(orient=o, indent=1) for o in ("records", "columns", "split")},
    "wrapped.json": json.dumps({"version": 2, "data": FRAME.to_dict("records")}),
    "book.xlsx": make_workbook(
        [("Notes",)], [("Title",), (), HEADER, ROWS[0], (), (8, *ROWS[1][1:]), ROWS[2]]
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_variants_equal_the_clean_file(name, write_file):
    assert list(read(write_file(name, FILES[name]), labels=True)) == ROWS


@pytest.mark.parametrize(
    "name", ["excel.csv", "unicode.tsv", "lines.jsonl", "records.json", "book.xlsx"]
)
def test_standard_input(name, monkeypatch):
    content = FILES[name] if isinstance(FILES[name], bytes) else FILES[name].encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert list(read("-", labels=True, data_format="xlsx" if "xlsx" in name else None)) == ROWS


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Příští týden přijede řidič a přiveze čerstvé pečivo"),
        ("iso8859-2", "Książka leży na stole, a właściciel śpi w łóżku"),
        ("cp1254", "Yarın sabah İstanbul'da yağmur başlayacak ve akşama kadar sürecek"),
        ("koi8-r", "Завтра утром в городе ожидается сильный дождь"),
        ("cp1251", "Завтра утром в городе ожидается сильный дождь"),
        ("cp1252", "Schöne Grüße aus Köln"),
        ("cp1252", "it’s raining on the coast"),
        ("cp932", "明日の朝は東京で雨が降るでしょう"),
        ("gb18030", "明天早上北京会下大雨，请带好雨伞"),
    ],
)
def test_legacy_encodings_are_detected(encoding, text, write_file):
    content = format_csv([("id", "text"), *enumerate([text] * 5)]).encode(encoding)
    assert read_texts(write_file("a.csv", content)) == [text] * 5


@pytest.mark.parametrize("line", ["Завтра будет дождь", "the café is closed"])
def test_damaged_utf8_raises_with_the_line_number(line, write_file):
    lines = [line.encode()] * 30
    lines[22] += b"\xff"
    with pytest.raises(ParavecError, match=r"line 23: .* --encoding"):
        read_texts(write_file("a.txt", b"\n".join(lines)))


def test_non_ascii_bytes_after_the_encoding_sample(write_file):
    ascii_lines = (b"plain words " * 1000 + b"\n") * 2900
    assert read_texts(write_file("a.txt", ascii_lines + "café".encode()))[-1] == "café"
    path = write_file("a.txt", ascii_lines + "café au lait".encode("cp1252"))
    with pytest.raises(ParavecError, match=r"line 2901: .* --encoding"):
        read_texts(path)
    assert read_texts(path, encoding="cp1252")[-1] == "café au lait"


LABELLED_FILES = {
    "tabs.txt": format_lines("{label}\t{text}"),
    "SMSCollection": format_lines("{label}\t{text}"),
    "label_last.txt": format_lines("{text};{label}"),
    "headerless.csv": format_csv(LABELLED),
    "trailing_separator.csv": format_lines("{label};{text};"),
    "semicolons.csv": format_lines("{label};{text}"),
    "headerless.xlsx": make_workbook(LABELLED),
    "pandas_names.csv": pd.DataFrame(LABELLED).rename(columns={1: "label"}).to_csv(index=False),
    "fasttext.csv": format_lines("__label__{label} {text}"),
    "fasttext.train": format_lines("{text} __label__{label}\n"),
    "padded.csv": "text, label\n" + format_lines('"{text}", "{label}"'),
    "file_names.csv": "document,content,label\n" + format_lines('{i}.pdf,"{text}",{label}'),
}


@pytest.mark.parametrize("name", LABELLED_FILES)
def test_unambiguous_labelled_files_need_no_option(name, write_file):
    assert read_pairs(write_file(name, LABELLED_FILES[name])) == LABELLED


AMBIGUOUS_FILES = {
    "six_columns.csv": (
        format_lines('"{label}","146{i}","Mon Apr 06 22:1{i}:45 PDT 2009","NO_QUERY","u","{text}"'),
        "--label_column",
        {"label_column": "0"},
    ),
    "file_names.csv": (
        "document,abstract,label\n" + format_lines('report {i}.pdf,"{text}",{label}'),
        "--text_column",
        {"text_column": "abstract"},
    ),
    "two_labels.csv": (
        "text,category,topic\n" + format_lines('"{text}",x,{label}'),
        "--label_column",
        {"label_column": "topic"},
    ),
    "prefix.txt": (format_lines("#{label} {text}"), "--label_prefix", {"label_prefix": "#"}),
    "commas.txt": (
        format_lines("__label__{label}, {text}"),
        "--label_separator",
        {"label_separator": ","},
    ),
}


@pytest.mark.parametrize("name", AMBIGUOUS_FILES)
def test_ambiguous_files_name_the_option_that_reads_them(name, write_file):
    content, flag, options = AMBIGUOUS_FILES[name]
    with pytest.raises(ParavecError, match=flag):
        read_pairs(write_file(name, content))
    assert read_pairs(write_file(name, content), **options) == LABELLED


@pytest.mark.parametrize(
    ("content", "options", "texts"),
    [
        ("food,Very tasty\n" + format_lines("{label},x y z {i}"), {"header": False}, 7),
        ("other,Very tasty\n" + format_lines("{label},x y z {i}"), {"header": False}, 7),
        ("m9,Tasty\n" + format_lines("m{i},x y z {i}"), {"header": False}, 7),
        ("What did you think of it?\n" + format_lines("x y z {i}"), {"header": True}, 6),
    ],
)
def test_an_ambiguous_first_row_is_never_dropped_or_kept(content, options, texts, write_file):
    with pytest.raises(ParavecError, match=r"--header .* --noheader"):
        read_texts(write_file("a.csv", content))
    assert len(read_texts(write_file("a.csv", content), **options)) == texts


def test_a_cell_that_equals_a_column_name_is_no_header(write_file):
    kinds = ["link", "photo", "text", "link", "photo", "link"]
    path = write_file("a.csv", format_csv([("post", "kind"), *zip(TEXTS, kinds, strict=True)]))
    assert read_texts(path) == TEXTS
    kinds = ["text", "photo", "text", "link", "photo", "link"]
    assert read_texts(write_file("a.csv", format_csv(zip(kinds, TEXTS, strict=True)))) == TEXTS


@pytest.mark.parametrize("index", ["0", 0])
def test_a_column_index_is_not_matched_against_cells(index, write_file):
    rows = list(zip(TEXTS, "101010", strict=True))
    assert read_pairs(write_file("a.csv", format_csv(rows)), text_column=index) == rows


def test_single_quotes_are_detected(write_file):
    rows = [
        ("food", 'stir; "slowly", she said'),
        ("weather", "it's due to rain"),
        *[("food", TEXTS[1])],
    ]
    path = write_file("a.csv", format_csv([("label", "text"), *rows], delimiter=";", quotechar="'"))
    assert read_pairs(path) == [(text, label) for label, text in rows]
    rows = [*(("weather", text) for text in TEXTS), *rows]
    path = write_file("a.csv", format_csv(rows, delimiter=";", quotechar="'"))
    assert read_pairs(path) == [(text, label) for label, text in rows]


def test_backslash_escapes_need_an_option(write_file):
    path = write_file("a.csv", format_csv(TABLE, doublequote=False, escapechar="\\"))
    with pytest.raises(ParavecError, match=r"line 3: .* --escape_character"):
        read_texts(path)
    assert list(read(path, labels=True, escape_character="\\")) == ROWS


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1", "0", "1.0", "0.0", "1.5", "01"], {}, ["1", "0", "1", "0", "1.5", "01"]),
        (["['a', 'b c']", "[]", '["a"]'] * 2, {}, [["a", "b c"], [], ["a"]] * 2),
        (["caf\xe9", "cafe\u0301"] * 3, {}, ["caf\xe9"] * 6),
        (["['a' 'b']", "{'b'}", "[3, 14]"] * 2, {}, [["a", "b"], ["b"], [3, 14]] * 2),
        (["[urgent]", "(0, 5]", "Food, Drink"] * 2, {}, ["[urgent]", "(0, 5]", "Food, Drink"] * 2),
        (["very good", "good", "very bad"] * 2, {}, ["very good", "good", "very bad"] * 2),
        (["a, b", "a", ""] * 2, {"label_separator": ","}, [["a", "b"], ["a"], []] * 2),
        (["a,b", "a", "b"] * 2, {"label_separator": "none"}, ["a,b", "a", "b"] * 2),
    ],
)
def test_label_cells(cells, options, expected, write_file):
    path = write_file("a.csv", format_csv([("text", "tags"), *zip(TEXTS, cells, strict=True)]))
    assert [label for _, label in read_pairs(path, label_column="tags", **options)] == expected


@pytest.mark.parametrize("separator", ",;| /")
def test_several_labels_in_a_cell_need_their_separator(separator, write_file):
    cells = [f"rain{separator}wind", "rain", "wind"] * 2
    path = write_file("a.csv", format_csv([("text", "label"), *zip(TEXTS, cells, strict=True)]))
    with pytest.raises(ParavecError, match=re.escape(f"--label_separator {separator!r}")):
        read_pairs(path)
    assert read_pairs(path, label_separator=separator)[0] == (TEXTS[0], ["rain", "wind"])


def test_fasttext_lines(write_file):
    path = write_file("a.train", "__label__a x y\n\nz __label__007\n")
    assert read_pairs(path) == [("x y", "a"), ("z", "007")]
    assert read_texts(path) == ["x y", "", "z"]
    path = write_file("a.txt", "__label__a x\n__label__a, __label__b y")
    assert read_pairs(path, label_separator=",") == [("x", ["a"]), ("y", ["a", "b"])]
    assert read_texts(path) == ["x", "y"]


def test_long_numeric_ids_in_a_workbook(write_file):
    path = write_file("a.xlsx", make_workbook([HEADER, (5105105105105100, "x", 0.1)]))
    assert list(read(path, labels=True)) == [("5105105105105100", "x", "0.1")]


def test_an_uncomputed_formula_raises_only_in_a_selected_column(write_file):
    path = write_file("a.xlsx", make_workbook([("text", "link"), ("x", "=A2"), ("y", "=A3")]))
    assert read_texts(path) == ["x", "y"]
    with pytest.raises(ParavecError, match="row 2: a formula has no value"):
        read_texts(path, text_column="link")


def test_a_directory_of_documents_follows_symbolic_links(write_file, tmp_path):
    texts = {"neg/1.txt": "Schöne Grüße\naus Köln", "neg/2": "", "pos/old/1.txt": "fine"}
    for name, text in (texts | {".DS_Store": "x", "pos/Thumbs.db": "x"}).items():
        write_file(f"corpus/{name}", text.replace("\n", "\r\n").encode("cp1252"))
    corpus = tmp_path / "corpus"
    (corpus / "pos").rename(tmp_path / "elsewhere")
    (corpus / "pos").symlink_to(tmp_path / "elsewhere")
    assert list(read(corpus, labels=True)) == [(k, v, k[:3]) for k, v in texts.items()]
    (corpus / "neg/cycle").symlink_to(corpus)
    with pytest.raises(ParavecError, match="links to a directory that contains it"):
        read_texts(corpus)


def test_a_directory_of_shards_gives_their_rows(write_file, tmp_path):
    write_file("part-0.csv", format_csv([HEADER, ROWS[0]]))
    write_file(
        "part-1.csv.gz",
        gzip.compress(format_csv(r[::-1] for r in TABLE[::3] + TABLE[2:3]).encode()),
    )
    write_file("part-2.csv", format_csv([HEADER]))
    write_file("_SUCCESS", "")
    expected = [ROWS[0], ROWS[2], ROWS[1]]
    assert list(read(tmp_path, labels=True)) == expected
    write_file("README.md", "About these files")
    with pytest.raises(ParavecError, match=r"--data_format csv .* --data_format txt"):
        read_texts(tmp_path)
    assert list(read(tmp_path, labels=True, data_format="csv")) == expected
    assert len(read_texts(tmp_path, data_format="txt")) == 4
    write_file("part-3.csv", "id,body\n1,x\n")
    with pytest.raises(ParavecError, match="the first file has"):
        read_texts(tmp_path, data_format="csv")


def test_a_hub_data_set_has_class_names(monkeypatch):
    import datasets

    def load_dataset(path, config, split):
        if (path, config, split) != ("some/set", "small", "test"):
            raise FileNotFoundError("not on the hub")
        dataset = datasets.Dataset.from_dict({"text": TEXTS, "label": [0, 1, 0, 1, 0, -1]})
        return dataset.cast_column("label", datasets.ClassLabel(names=LABELS[:2]))

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    documents = read("hub:some/set:small", labels=None, split="test")
    assert [document.label for document in documents] == [*LABELS[:5], None]
    with pytest.raises(ParavecError, match="row 6: the label is missing"):
        read_pairs("hub:some/set:small", split="test")
    with pytest.raises(ParavecError, match="not on the hub"):
        read_texts("hub:other")


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.txt", "one\r\n\r\nthree\u2028x\x0cy\n\n", ["one", "", "three\u2028x\x0cy", ""]),
        ("a.txt", "one\rstill one\ntwo\n", ["one\rstill one", "two"]),
        ("a.txt", "one\rtwo\r", ["one", "two"]),
        ("a.txt", "one\n\nput __label__x first\n", ["one", "", "put __label__x first"]),
        ("a.txt", "\tindented\n\tparagraphs", ["\tindented", "\tparagraphs"]),
        ("a.txt", "§§ ±± ¤¤ ×× \x85 ©®", ["§§ ±± ¤¤ ×× \x85 ©®"]),
        ("a.tsv", 'n\ttext\n1\t"open\n2\tplain\n3\tclosed"\n', ['"open', "plain", 'closed"']),
        ("a.tsv", 'n\ttext\n1\ta \\"b" c\n', ['a \\"b" c']),
        ("a.tsv", 'text\tn\n"a" b\t1\n', ['"a" b']),
        ("a.txt", "Great, message, indeed\nso, so, so", ["Great, message, indeed", "so, so, so"]),
        ("a.txt", "[1] a note\n{b}", ["[1] a note", "{b}"]),
        ("a.json", '["a", "b"]', ["a", "b"]),
        ("a.jsonl", '{"text": ["a", "b"]}', [["a", "b"]]),
        ("a.csv", 'text\n"a, b"\nc; d\n', ["a, b", "c; d"]),
        ("a.csv", "text\na, b\nc, d\n", ["a, b", "c, d"]),
        ("a.csv", 'text\na\n""\n\nb\n', ["a", "", "b"]),
        ("a.csv", ",text\n0,a\n1,\n", ["a", ""]),
        ("a.csv", "text,n,note\na,1\nb,2,x\n", ["a", "b"]),
        (
            "a.csv",
            "comment\nthe soup was cold\nlovely bread",
            ["the soup was cold", "lovely bread"],
        ),
        ("a.csv", "text,n\n" + "long " * 50_000 + ",1\n", ["long " * 50_000]),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_texts_are_read_exactly(name, content, texts, write_file):
    assert list(read(write_file(name, content))) == [(None, text, None) for text in texts]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", "text\nx\n", {"text_column": "body"}, "no column 'body'.*'text'"),
        ("a.csv", "text\nx\n", {"labels": True}, "--label_column"),
        ("a.csv", "a,b\nx,y\n", {}, "--text_column"),
        ("a.csv", "text,Text\nx,y\n", {}, "2 columns named"),
        ("a.csv", "review,content\na b,c d\n", {}, "--text_column"),
        ("a.csv", "text,label\nx,a\none, two,b\n", {}, "line 3: 3 cells"),
        ("a.csv", "id,text,label\n1,split\nby a line break,a\n", {}, "line 3: 2 cells"),
        ("a.csv", 'text,label\n"open,a\nx,b\n', {}, "line 2: a quotation mark"),
        ("a.csv", "text,label\nx,a\ny,\n", {"labels": True}, "row 3: the label is missing"),
        ("a.csv", "a b;c, d\ne f;g, h\n", {}, "--separator"),
        ("a.csv", "Forecasts,\n" + format_csv(LABELLED), {}, "row 1 is shorter.*--noheader"),
        ("a.csv", "text\n", {}, "no documents"),
        ("a.csv", "text\nx", {"separator": "::"}, "one character"),
        ("a.csv", "text\nx", {"separator": '"'}, "must differ"),
        ("a.csv", "text\nx", {"text_colum": "text"}, "Did you mean 'text_column'"),
        ("a.txt", b"caf\xe9", {"encoding": "utf-8"}, "line 1: .*--encoding"),
        ("a.txt", "x", {"encoding": "utf-9"}, "unknown"),
        ("a.txt", gzip.compress(b"word " * 999, mtime=0), {}, "--encoding"),
        ("a.txt", "a\nb\n__label__x c\n", {}, "--label_prefix .* --data_format txt"),
        ("a.jsonl", '{"text": "x"}\n{"text": null}', {}, "row 2: the text is missing"),
        ("a.jsonl", '{"text": "x"}\n{"text', {}, "line 2: this is not JSON"),
        ("a.jsonl", '{"text": "x"}', {"header": False}, "Remove --header"),
        ("a.json", '{"1": {"text": "x"}, "1": {"text": "y"}}', {}, "repeats the key 1"),
        ("a.json", '{"a": "a long text of many words", "b": "x"}', {}, "columns or ids"),
        ("a.json", '{"text": ["a", "b"], "label": ["x"]}', {}, "differ in length"),
        ("a.json", '[{"text": "x"},\n{"text', {}, "line 2: this is not JSON"),
        ("a.parquet", "not parquet", {}, "Parquet"),
        ("a.txt.gz", gzip.compress(b"word " * 999, mtime=0)[:-9], {}, "complete"),
        ("a.doc", "x", {}, "--data_format"),
        ("a.txt", "x", {"sheet": "x"}, "has no sheet"),
        ("a.txt", "x", {"split": "x"}, "has splits"),
        ("a.xlsx", "no workbook", {}, "Cannot open the workbook"),
        ("a.xlsx", make_workbook(TABLE, TABLE), {}, "--sheet"),
        ("a.xlsx", make_workbook([HEADER, (10**18 + 1, "x", "y")]), {}, "is rounded"),
        ("a.zip", make_archive({"a.csv": "", "b.csv": ""}), {}, "2 files"),
        ("a.txt", "__label__a x\ny", {"labels": True}, "row 2: the label is missing"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_invalid_input_raises(name, content, options, message, write_file):
    with pytest.raises(ParavecError, match=message):
        list(read(write_file(name, content), **options))


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("a.txt", "ok\n{}\n"),
        ("a.txt", "__label__a ok\n__label__a {}\n"),
        ("a.csv", "text\n{}\n"),
        ("a.jsonl", '{{"text": "ok"}}\n{{"text": "{}"}}'),
    ],
)
def test_a_text_over_the_limit_raises_with_its_line(name, template, write_file, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEXT_LENGTH", 100)
    assert read_texts(write_file(name, template.format("x" * 80)))[-1] == "x" * 80
    with pytest.raises(ParavecError, match=r"(line|row) 2 exceeds the limit of 100 characters"):
        read_texts(write_file(name, template.format("x" * 120)))


def test_a_cell_of_many_lines_is_measured_against_the_limit(write_file, monkeypatch):
    text = 'a "b"\n' * 300
    path = write_file("a.csv", format_csv([("text", "label"), (text, "x"), ("c", "y")]))
    assert read_pairs(path) == [(text, "x"), ("c", "y")]
    monkeypatch.setattr(limits, "MAX_TEXT_LENGTH", 1000)
    with pytest.raises(ParavecError, match="line 2 exceeds the limit"):
        read_texts(path)


def test_stored_columns_decide_before_conventional_names(write_file):
    path = write_file("a.csv", "id,sku,summary,body\nr1,s1,a b,c d\n")
    reader = DocumentReader(path, ReadOptions(text_column="summary", id_column="sku"))
    assert list(reader) == [("s1", "a b", None)]

    def read_new(name, content, **options):
        return list(read(write_file(name, content), stored_columns=reader.columns, **options))

    assert read_new("b.csv", "Body,Summary,id,SKU\nx,y,r2,s2\n") == [("s2", "y", None)]
    assert read_new("b.csv", "body,summary\nx,y\n", text_column="body") == [(None, "x", None)]
    assert read_new("b.csv", "text\nx\n") == read_new("b.txt", "x") == [(None, "x", None)]
    with pytest.raises(ParavecError, match="no column 'summary', which training used"):
        read_new("b.csv", "sku,body\ns2,x\n")
    with pytest.raises(ParavecError, match="no column 'sku', which training used"):
        read_new("b.csv", "id,summary\nr2,x\n")
