import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelengine.discovery.class_files import is_class_file_name, read_class_file
from labelengine.discovery.class_tables import parse_class_table
from labelengine.errors import LabelEngineError

NAMES = {0: "car", 1: "pickup truck"}
COLOURS = {(0, 0, 142): "car", (255, 10, 0): "pickup truck"}


def write_and_read(directory, name, text):
    assert is_class_file_name(name)
    (directory / name).write_bytes(text.encode())
    return read_class_file(directory, name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.txt", "car\npickup truck"),
        ("Classes.TXT", "\ufeff\r\ncar \r\n\r\npickup truck\r\n\r\n"),
        ("classes.txt", "Classes of the survey\n\ncar\npickup truck\n"),
        ("classes.txt", "# ids from 0\n1: pickup truck\n0: car\n"),
        ("class_names.txt", "0 car\n1 pickup truck\n"),
        ("label_map.txt", "car 0\npickup truck 1\n"),
        ("labels.txt", "car, pickup truck\n"),
        ("labels.txt", "['car', 'pickup truck']\n"),
        ("obj.names", "car\npickup truck\n"),
        ("_darknet.labels", "car\npickup truck"),
        ("_classes.csv", "Pixel Value, Class\n0, car\n1, pickup truck\n"),
        ("classes.csv", 'name\n"car"\n"pickup truck"\n'),
        ("classes.csv", "My survey;;\n;;\ncount;Name;ID\n70;car;0\n9;pickup truck;1\n"),
        ("data.yaml", "nc: 2\nnames: ['car', 'pickup truck']\n"),
        ("dataset.yml", "names:\n  1: pickup truck\n  0: car\n"),
        ("notes.json", '{"categories": [{"id":1,"name":"pickup truck"}, {"id":0,"name":"car"}]}'),
        ("classes.json", '{"car": 0, "pickup truck": 1}'),
        ("label_map.pbtxt", "item { id: 0 name: 'car' }\nitem {\nname: \"pickup truck\"\nid: 1\n}"),
    ],
)
def test_names_by_id(tmp_path, name, text):
    assert write_and_read(tmp_path, name, text).names == NAMES


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("class_dict.csv", "name, r, g, b\ncar, 0, 0, 142\npickup truck, 255, 10, 0\n"),
        ("class_dict_seg.csv", "B\tG\tR\tName\n142\t0\t0\tcar\n0\t10\t255\tpickup truck\n"),
        ("colors.csv", 'class,rgb\ncar,"(0, 0, 142)"\npickup truck,"(255, 10, 0)"\n'),
        ("palette.csv", "#00008e,car\n#FF0A00,pickup truck\n"),
        ("labelmap.txt", "# label:color_rgb:parts\ncar:0,0,142::\npickup truck:255,10,0::\n"),
        ("label_colors.txt", "0 0 142 car\n255 10 0 pickup truck\n"),
        ("label_colors.txt", "0 0 142\tcar\n255 10 0\tpickup truck\n"),
        ("classes.json", '{"car": [0, 0, 142], "pickup truck": [255, 10, 0]}'),
        (
            "classes.json",
            '{"classes": [{"title": "car", "color": "#00008E"},'
            ' {"title": "pickup truck", "color": "#ff0a00"}]}',
        ),
    ],
)
def test_names_by_colour(tmp_path, name, text):
    class_file = write_and_read(tmp_path, name, text)
    assert (class_file.names, class_file.colours) == (NAMES, COLOURS)


def test_labelme_ignore_line_does_not_shift_ids(tmp_path):
    class_file = write_and_read(tmp_path, "labels.txt", "__ignore__\n_background_\nroad\n")
    assert (class_file.names[0], class_file.names[1]) == ("_background_", "road")


@pytest.mark.parametrize(
    "names", [["boeing 737", "airbus 320"], ["zone 1", "zone 2"], ["4x4", "a"]]
)
def test_numbers_inside_names_are_not_ids(tmp_path, names):
    assert write_and_read(tmp_path, "classes.txt", "\n".join(names)).names == dict(enumerate(names))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("0,car\n0,bus\n", "both 'car' and 'bus'"), ("0,car\nvan\n2,bus\n", "row for 'van'")],
)
def test_ambiguous_table_is_rejected(tmp_path, text, cause):
    with pytest.raises(LabelEngineError, match=cause):
        write_and_read(tmp_path, "classes.csv", text)


def test_unrelated_yaml_is_not_a_class_file(tmp_path):
    assert write_and_read(tmp_path, "hyp.yaml", "lr: !!python/tuple [1, 2]\n") is None


@given(
    names=st.lists(
        st.sampled_from(["car", "bus", "go-kart", "café table"]), min_size=1, unique=True
    ),
    separator=st.sampled_from([",", ", ", ";", "\t", ": ", " = ", " | "]),
    id_first=st.booleans(),
    first_id=st.integers(0, 1),
)
def test_any_separator_and_column_order_gives_the_same_rows(names, separator, id_first, first_id):
    rows = [(str(number), name) for number, name in enumerate(names, first_id)]
    text = "\n".join(separator.join(row if id_first else row[::-1]) for row in rows)
    assert [(str(row.class_id), row.name) for row in parse_class_table(text)] == rows
