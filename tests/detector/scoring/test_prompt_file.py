import pytest

from detector.scoring.prompt_file import read_prompt_file
from labelengine.errors import LabelEngineError

CLASSES = ["car", "awning tricycle", "motorcycle", "van"]
EXPECTED = {"car": "small car, parked", "awning tricycle": "awning tricycle", "motorcycle": "moped"}


def read_content(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_prompt_file(tmp_path / name, CLASSES, {"motor": "motorcycle"})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "car: small car, parked\nawning tricycle\nmotorcycle: moped"),
        (
            "a.txt",
            "\ufeff# mine\r\n\r\nCar = small  car, parked \r\nAwning-Tricycle\r\nmotor=moped",
        ),
        ("a.csv", 'Class,Prompt\ncar,"small car, parked"\nawning_tricycle,\n,\n"motor","moped"\n'),
        ("a.csv", "name;text;\ncar;small car, parked;\nawning tricycle;;\nmotorcycle;moped;\n"),
        (
            "a.csv",
            "Mine\n\nid;Prompt;Class\n1;small car, parked;car\n2;;awning tricycle\n3;moped;motor",
        ),
        ("a.tsv", "car\tsmall car, parked\nawning tricycle\t\nmotorcycle\tmoped\n"),
        ("a.json", '{"car": "small car, parked", "awning tricycle": null, "motor": "moped"}'),
        ("a.YML", "car: small car, parked\nawning tricycle:\nmotorcycle: 'moped'  # or scooter"),
    ],
)
def test_format_variants_parse_equally(tmp_path, name, content):
    assert read_content(tmp_path, name, content) == EXPECTED


def test_a_list_of_names_uses_each_as_its_prompt(tmp_path):
    for name, content in (("a.json", '["van", "motor"]'), ("a.txt", "Van, motor\n")):
        assert read_content(tmp_path, name, content) == {"van": "van", "motorcycle": "motor"}
    assert read_content(tmp_path, "a.txt", "van: car") == {"van": "car"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "car\nlorry: truck", "line 2: 'lorry' is not a class"),
        ("a.txt", "My prompts\ncar", "line 1: 'My prompts' is not a class"),
        ("a.txt", "car,auto,saloon", "line 1 has more than two fields"),
        ("a.txt", "car: auto\nvan: Auto", "line 2 repeats"),
        ("a.txt", "car: auto\ncar: saloon", "line 2 repeats"),
        ("a.txt", "# nothing\n", "names no class"),
        ("a.txt", "car: auto".encode("utf-16"), "Save it as UTF-8"),
        ("a.json", '{"car": ["a", "b"]}', "cannot be read"),
        ("a.yaml", "a: " + "[" * 100_000, "nesting"),
        ("a.txt", "car\n" * 300_000, "too large"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_ambiguous_files_are_refused(tmp_path, name, content, message):
    with pytest.raises(LabelEngineError, match=message):
        read_content(tmp_path, name, content)
