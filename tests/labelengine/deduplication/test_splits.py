import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelengine.deduplication.splits import SplitCandidate, select_val_images
from labelengine.storage import hash_to_unit_interval


def make_candidates(group_sizes, val_share=0.2, source="a"):
    return [
        SplitCandidate(f"{source}/{group}/{index}", source, f"{source}/{group}", val_share)
        for group, size in enumerate(group_sizes)
        for index in range(size)
    ]


@given(st.lists(st.integers(1, 20), min_size=1, max_size=30), st.floats(0.01, 0.95), st.data())
def test_linked_groups_share_a_split_and_train_is_never_empty(group_sizes, val_share, data):
    candidates = make_candidates(group_sizes, val_share)
    groups = st.sampled_from([image.group for image in candidates])
    links = data.draw(st.lists(st.tuples(groups, groups), max_size=10))
    val_ids, conflicts = select_val_images(candidates, links)
    is_val = {image.group: image.id in val_ids for image in candidates}
    assert all(is_val[image.group] == (image.id in val_ids) for image in candidates)
    assert all(is_val[first] == is_val[second] for first, second in links)
    assert len(val_ids) < len(candidates)
    assert not conflicts


def test_independent_images_are_selected_by_their_hash():
    candidates = make_candidates([1] * 200)
    expected = {c.id for c in candidates if hash_to_unit_interval("val", c.group) < 0.2}
    assert select_val_images(candidates, [])[0] == expected


@pytest.mark.parametrize("source", "abcdef")
def test_a_source_with_few_sequences_gets_val_rows(source):
    val_ids, _ = select_val_images(make_candidates([100, 40, 60], source=source), [])
    assert len(val_ids) in (40, 60)


def test_roboflow_copies_share_a_split():
    ids = [f"a/DJI_{n}_jpg.rf.{copy:032x}.jpg" for n in range(30) for copy in range(3)]
    val_ids, _ = select_val_images([SplitCandidate(i, "a", i, 0.3) for i in ids], [])
    originals = {image_id.split(".")[0] for image_id in val_ids}
    assert len(val_ids) == 3 * len(originals) > 0


def test_a_later_source_follows_the_split_of_its_near_duplicates():
    first, second = make_candidates([1] * 40), make_candidates([1] * 40, source="b")
    before, _ = select_val_images(first, [])
    after, _ = select_val_images(first + second, [(f"b/{n}", f"a/{n}") for n in range(40)])
    assert after == before | {image_id.replace("a", "b") for image_id in before}


def test_a_near_duplicate_of_a_fixed_val_image_joins_it_or_conflicts():
    candidates = [
        SplitCandidate("fixed", "a", "fixed", 0.2, "val"),
        SplitCandidate("labelled", "b", "labelled", 0.2),
        SplitCandidate("unlabelled", "b", "unlabelled", 0),
    ]
    links = [("labelled", "fixed"), ("unlabelled", "fixed")]
    assert select_val_images(candidates, links) == ({"fixed", "labelled"}, {"unlabelled": "fixed"})
