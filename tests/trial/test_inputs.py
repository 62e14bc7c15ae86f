"""The inputs of `heedmap try`, as spreadsheets save and copy them and as people type them."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heedmap.errors import InputError
from heedmap.progress import Reporter
from heedmap.trial.inputs import Input, pasted_inputs, read_inputs

BOTH = (Input.of("Good, truly.", "yes"), Input.of("Café; bad", "no"))
cells = st.text('ab é猫🦙,;|"\t\n{}=', max_size=12).map(str.strip)
tables = st.lists(st.builds(Input.of, cells.filter(bool), cells), min_size=1, max_size=5)
quickly = settings(max_examples=60, deadline=None)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")

    def from_file(text, name="in.csv", encoding="utf-8", said=None):
        (folder / name).write_bytes(text.encode(encoding))
        return read_inputs(folder / name, Reporter(notice=([] if said is None else said).append))

    return from_file


def saved(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


@quickly
@given(
    tables,
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8-sig", "utf-16"]),
    st.permutations(["Input", "expect", "__description"]),
)
def test_any_saved_table_reads_back(read, inputs, delimiter, quoting, encoding, names):
    rows = [{"Input": each.text, "expect": each.expect, "__description": "n"} for each in inputs]
    table = [names, *([row[name] for name in names] for row in rows)]
    text = saved(table, delimiter=delimiter, quoting=quoting)
    assert read(text, encoding=encoding) == tuple(inputs)


@quickly
@given(tables, st.sampled_from(",;"))
def test_a_single_column_is_never_split(read, inputs, delimiter):
    text = saved([["input"], *([each.text] for each in inputs)], delimiter=delimiter)
    assert read(text) == tuple(Input.of(each.text) for each in inputs)


@quickly
@given(tables, st.booleans())
def test_any_copied_cells_paste_back(inputs, headed):
    rows = [["input", "expect"]] * headed + [[each.text, each.expect] for each in inputs]
    assert pasted_inputs(saved(rows, delimiter="\t")) == tuple(inputs)


@quickly
@given(st.lists(cells.filter(lambda text: text and not {"\n", "\t"} & set(text)), min_size=1))
def test_lines_are_taken_as_they_are(read, lines):
    assert read("\r\n\r\n".join(lines), "in.txt", "utf-8-sig") == tuple(map(Input.of, lines))


@quickly
@given(st.lists(st.sampled_from(["input", "expect", *'a,;\t\n\r" ']), max_size=14).map("".join))
def test_any_text_gives_inputs_or_a_message(read, text):
    for reader in (read, pasted_inputs):
        try:
            assert all(each.text.strip() for each in reader(text))
        except InputError as error:
            assert "in.csv" in str(error) or "pasted" in str(error)


@pytest.mark.parametrize(
    "text",
    [
        'sep=,\ninput,expect\n"Good, truly.",yes\nCafé; bad,no\n',
        'Reviews;\n;\nINPUT;Expected\nGood, truly.;yes\n;\n"Café; bad";no',
        ',input, expect,\n,"Good, truly.", yes,\n,input,expect,\n,Café; bad , no,,\n',
        '```csv\ninput,expect\n"Good, truly.",yes\nCafé; bad,no\n```\n',
    ],
)
@pytest.mark.parametrize("name", ["in.csv", "in.txt"])
def test_titles_gaps_and_padding_change_nothing(read, text, name):
    assert read(text, name) == BOTH


def test_a_line_that_says_input_is_no_heading(read):
    assert read("output\ninput\nbuffer", "in.txt") == tuple(
        map(Input.of, ["output", "input", "buffer"])
    )


def test_what_is_left_out_is_said(read):
    said = []
    assert read("Title\ninput,expect\na,b\n,c\n", said=said) == (Input.of("a", "b"),)
    title, row = said
    assert "“Title”" in title and "line 4" in row


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        ("input,expect\nfine,yes\nGood, truly.,yes\n", "in.csv", "line 3: there are more cells"),
        ('input,expect\n"open,yes\nnext,no\n', "in.csv", "line 2: a double quote"),
        ("banana,yellow\n", "in.csv", "no column `input`"),
        ('{"input": "a"}\n{"input": b}', "in.jsonl", "line 2: This is not valid JSON"),
        ('[{"vars": {"a": 1}, "assert": [{"type": "odd"}]}]', "in.json", "record 1: .* “odd”"),
        pytest.param("a\n" * 100_001, "in.txt", "over 100,000 inputs", id="too many"),
        ("input,Input\na,b\n", "in.csv", "two columns"),
        ("input,expect\n", "in.csv", "no inputs"),
        ("\n \n", "in.txt", "no inputs"),
        ("PK", "in.xlsx", "as CSV"),
    ],
)
def test_a_fault_is_named(read, text, name, cause):
    with pytest.raises(InputError, match=cause):
        read(text, name)


def test_pasted_prose_keeps_its_quotes():
    assert pasted_inputs('"Hi", she said.\n"Bye"\n') == (
        Input.of('"Hi", she said.'),
        Input.of('"Bye"'),
    )


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('thing,__expected1,__expected2\n7,"contains-any:a,b",is-json', "in.csv"),
        ('[{"thing": 7, "expect": "contains-any:a,b\\nis-json"}]', "in.json"),
        (
            '{"vars": {"thing": "7"}, "description": "x", "assert": '
            '[{"type": "contains-any", "value": ["a", "b"]}, {"type": "is-json"}]}',
            "in.txt",
        ),
    ],
)
def test_the_forms_of_a_test_agree(read, text, name):
    assert read(text, name) == (Input((("thing", "7"),), "contains-any:a,b\nis-json"),)
