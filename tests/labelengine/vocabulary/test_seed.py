import pytest

from labelengine.errors import LabelEngineError
from labelengine.vocabulary import Vocabulary, extend_vocabulary

SMALL_SEED = """things:
  animal:
  llama: {aliases: "guanaco, alpaca", broader: Animals}
non_answers: [no, null]
"""


def load_seed_text(tmp_path, text, encoding="utf-8"):
    (tmp_path / "seed.yaml").write_text(text, encoding)
    return Vocabulary.load_seed(tmp_path / "seed.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_seed_reads_as_users_type_and_save_it(tmp_path, encoding):
    seed = load_seed_text(tmp_path, SMALL_SEED.replace("\n", "\r\n"), encoding)
    assert (seed.lookup("Alpacas"), seed.broader("guanaco")) == ("llama", ["animal"])
    assert seed.contents.non_answers == ["no", "null"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("stuff: [road]", "has no `things`"),
        ("things: [", "line 2"),
        ("things: " + "[" * 600, "nest"),
        ("things: {cat: {alias: kitty}}", "things.cat.alias"),
        ("things: {cat: {broader: pet}}", "'pet', broader than 'cat', is not among"),
        ("things: {cat: {broader: pet}, pet: {broader: cat}}", "cycle"),
        ("things:\n  cat: {aliases: kitty}\n  cat:", "'cat' is given twice"),
        ("things: {cat: {}, Cats: {}}", "'Cats' is listed under both"),
        ("things: {road: {}}\nstuff: [road]", "under both road and `stuff`"),
    ],
    ids=lambda text: text[:20],
)
def test_an_invalid_seed_error_names_the_file_and_the_cause(tmp_path, text, cause):
    with pytest.raises(LabelEngineError, match=f"(?s)seed.yaml.*{cause}"):
        load_seed_text(tmp_path, text)


def test_an_edit_to_the_seed_overrides_earlier_mappings(tmp_path):
    before, mapping = extend_vocabulary(Vocabulary.load_seed(), None, (), {"alpaca": 1})
    after, remapped = extend_vocabulary(
        load_seed_text(tmp_path, SMALL_SEED), before, (), {"alpaca": 1}
    )
    assert (mapping, remapped) == ({"alpaca": "alpaca"}, {"alpaca": "llama"})
    assert after.names == ["animal", "llama"]


def test_the_corpus_file_round_trips_and_corruption_is_reported(tmp_path):
    path = tmp_path / "vocabulary.json"
    vocabulary, _ = extend_vocabulary(Vocabulary.load_seed(), None, ["motor"], {"Silos": 2})
    path.write_bytes(vocabulary.encode())
    assert Vocabulary.read(path).contents == vocabulary.contents
    path.write_bytes(vocabulary.encode()[:99])
    with pytest.raises(LabelEngineError, match=r"vocabulary\.json cannot be read"):
        Vocabulary.read(path)
