"""Matrices of bytes, as people save them."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from helpers import MB, pod, run, us

import podsim
from podsim.inputs.tables.matrices import read_matrix

MATRIX = np.array([[0, 3 * MB, 5], [7000, 0, 0], [1, 2 * MB, 9]])
ROWS = "\n".join(",".join(map(str, row)) for row in MATRIX)


NAMED = "from,a,b,c\n" + "\n".join(f"{name},{row}" for name, row in zip("abc", ROWS.split(), strict=True))


@pytest.fixture
def read(tmp_path):
    def read(text, size=3, name="sizes.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return read_matrix(tmp_path / name, size).tolist()

    return read


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "\ufeff" + ROWS.replace("\n", "\r\n\r\n") + "\r\n,,\r\n",
        *(ROWS.replace(",", mark) for mark in [";", ",,", "\t", "  ", "|", ",\t"]),
        "sep=;\n" + ROWS.replace(",", ";"),
        "Traffic of layer 3\n\na,b,c\n" + ROWS,
        "Traffic of layer 3\n" + ROWS.replace(",", " "),
        "Traffic of May 3, 2026\n" + ROWS,
        "Traffic, on 100 GB/s links\n" + ROWS.replace(",", ";"),
        "# Bytes sent\n# 1,2,3\n" + ROWS + "\n# The end",
        "0,1,2\n" + ROWS,
        ",0,1,2\n" + "\n".join(f"{n},{row}" for n, row in enumerate(ROWS.split())),
        ",0,4,8\n" + "\n".join(f"{4 * n},{row}" for n, row in enumerate(ROWS.split())),
        "\n".join(f"{n + 1},{row}" for n, row in enumerate(ROWS.split())),
        "from;a;b;c\n" + "\n".join(f"chip {n};{row.replace(',', ';')}" for n, row in enumerate(ROWS.split())),
        ",#0,#1,#2\n" + "\n".join(f"#{n},{row}" for n, row in enumerate(ROWS.split())),
        NAMED.removeprefix("from,"),
        NAMED.replace("\n", ",note\n") + ",note",
        "\n".join(",".join(line.split(",")[::-1]) for line in NAMED.split()),
        ",to c,to a,to b\nfrom a,5,0,3e6\nfrom b,0,7e3,0\nfrom c,9,1,2e6",
        ",3000000,5\n7000,-,0\n1,2000000,9",
        '0,"3,000,000",5.0\n7e3,0,0\n1,2 MB,9',
        '0,3000000,5\n"7,000",0,0\n1,2000000,9',
        "0;3.000.000;5,0\n7.000;0;0\n1;2\xa0000\xa0000;9",
        "0,3.000E+06,5\n7.000E+03,0,0\n1,2000000,9",
        str(MATRIX),
        str(MATRIX.tolist()).replace("], ", "],\n"),
    ],
)
def test_a_matrix_as_people_save_it(read, text):
    assert read(text) == MATRIX.tolist()


@pytest.mark.parametrize(
    "save",
    [
        lambda path: np.savetxt(path, MATRIX),
        lambda path: np.savetxt(path, MATRIX, "%.3f", ",", header="a,b,c"),
        lambda path: pd.DataFrame(MATRIX).to_csv(path),
        lambda path: pd.DataFrame(MATRIX).to_csv(path, index=False),
        lambda path: pd.DataFrame(MATRIX).iloc[[2, 0, 1], [1, 2, 0]].to_csv(path, index_label="src"),
        lambda path: pd.DataFrame(MATRIX * 1.0).to_csv(path, sep=";", decimal=","),
        lambda path: pd.DataFrame(MATRIX).rename_axis("src").reset_index().to_csv(path),
        lambda path: path.write_text(pd.DataFrame(MATRIX).to_string()),
    ],
)
def test_a_matrix_as_numpy_and_pandas_save_it(tmp_path, save):
    save(tmp_path / "sizes.csv")
    assert (read_matrix(tmp_path / "sizes.csv", 3) == MATRIX).all()


def test_json_and_gzip(read, tmp_path):
    assert read(json.dumps(MATRIX.tolist()), name="sizes.json") == MATRIX.tolist()
    (tmp_path / "sizes.csv.gz").write_bytes(gzip.compress(ROWS.encode()))
    assert (read_matrix(tmp_path / "sizes.csv.gz", 3) == MATRIX).all()


@pytest.mark.parametrize("label", ["chip{}", "{}", "v5p-{}"])
def test_labels_that_a_pivot_sorted_as_text_go_by_their_numbers(read, label):
    names = [label.format(rank) for rank in range(12)]
    sizes = np.arange(144).reshape(12, 12) * 1000
    text = pd.DataFrame(sizes, names, names).sort_index().sort_index(axis=1).to_csv()
    assert read(text, 12) == sizes.tolist()


def test_values_that_count_up_are_no_header(read):
    assert read("0,1,2\n1,2,3\n2,3,4") == [[0, 1, 2], [1, 2, 3], [2, 3, 4]]
    assert read("from,a,b,c\na,,1,2\nb,3,,4\nc,5,6,") == [[0, 1, 2], [3, 0, 4], [5, 6, 0]]


@pytest.mark.parametrize(
    ("top", "scale"),
    [
        ("from,a (MB),b (MB)", MB),
        ("from,a_MiB,b_MiB", 2**20),
        ("from,A [GIB],B [GIB]", 2**30),
        ("from,a (Mb),b (Mb)", MB // 8),
        ("kB,a,b", 1000),
        ("Bytes sent (MB)\nfrom,a,b", MB),
        ("Traffic in megabytes,,\nfrom,a,b", MB),
        ("# unit: KiB", 1024),
        ("from,a,b\n,MB,MB", MB),
        ("Bytes of a 64 MB buffer\nfrom,a,b", 1),
    ],
)
def test_a_stated_unit_applies_to_bare_numbers(read, top, scale):
    assert read(f"{top}\na,0,64\nb,32,8 B", 2) == [[0, 64 * scale], [32 * scale, 8]]


def test_a_file_sets_the_time(tmp_path):
    (tmp_path / "sizes.csv").write_text("from,a (MB),b (MB)\na,0,6.4\nb,3.2,0")
    assert run(pod(2, wrap=False), {"all_to_all": {"matrix": str(tmp_path / "sizes.csv")}}).time == us(64 + 1)


def test_an_array_of_whole_bytes_is_not_copied():
    assert read_matrix(MATRIX, 3) is MATRIX


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ROWS + "\n4,5,6", "4 rows of 3"),
        ("1,2,3,4\n5,6,7,8\n9,1,2,3\n4,5,6,7", "4 rows of 4"),
        ("0,1,2,3\n1,0,1,2\n2,1,0,1\n3,2,1,0", "rows of 4"),
        ("1,2,3\n4,5,6", "2 rows of 3"),
        (",0,1\n0,0,5\n1,7,0", "2 rows of 2"),
        (ROWS.replace("7000,", ""), "sizes.csv:2: this row has 2 values"),
        (ROWS.replace("7000", "7.000"), "decimal point or a thousands mark"),
        (ROWS.replace("7000", "-7"), "sizes.csv:2: '-7' is negative"),
        (ROWS.replace("7000", "0.5"), "not a whole number of bytes"),
        (ROWS.replace("7000", ""), "sizes.csv:2: the cell is empty"),
        (ROWS.replace("7000", "#REF!"), "sizes.csv:2: '#REF!' is not a number"),
        (ROWS.replace("7000", '"7000'), "sizes.csv:2: .*check the quotes"),
        ("0;1,5;2\n1.5;0;0\n1;1;1".replace("5", "5e3"), "sizes.csv:2: .* use one mark"),
        (NAMED.replace("from,a,b,c", "from,a,b,d"), "no column is labelled 'c'"),
        ("from,n8,n0,n4\n" + NAMED.partition("\n")[2], "'n0' comes after 'n8'"),
        (NAMED.replace("c", "Total"), "'Total'"),
        (NAMED.replace("from,a", "from,a (MB)"), "differ in unit"),
        *((f"Traffic {unit}\n{ROWS}", "unit of the values unclear") for unit in ["(GB/s)", "(mb)", "x 4 kB"]),
        (f"Traffic in thousands\n{ROWS}", "scale 'thousands'"),
        (f"Bytes, in units of 4 kB\n{ROWS}", "scale 'units of 4'"),
        ("[\n]", "no row holds numbers"),
        (f"Traffic (tokens)\n{ROWS}", "convert the values to bytes"),
        ("\n\n", "is empty"),
    ],
)
def test_a_faulty_matrix(read, text, words):
    with pytest.raises(podsim.InputError, match=words):
        read(text)


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (MATRIX.astype(object), "not an array of numbers"),
        (-MATRIX, r"-3000000 at \[0\]\[1\]"),
        (MATRIX / 2, r"2.5 at \[0\]\[2\]"),
        (MATRIX * np.nan, "nan at"),
        (MATRIX[0], "is 3, but the group has 3 chips"),
    ],
)
def test_a_faulty_numpy_file(tmp_path, array, words):
    np.save(tmp_path / "sizes.npy", array)
    with pytest.raises(podsim.InputError, match=words):
        run(pod(3), {"all_to_all": {"matrix": str(tmp_path / "sizes.npy")}})


def test_a_workbook_is_to_be_saved_as_csv(tmp_path):
    (book := tmp_path / "traffic.xlsx").write_bytes(b"PK\x03\x04\xff")
    with pytest.raises(podsim.InputError, match="save the sheet as CSV"):
        podsim.run({"topology": "3", "program": [{"all_to_all": {"matrix": str(book)}}]})
