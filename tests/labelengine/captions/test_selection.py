from labelengine.captions.selection import Candidate, rank_candidates


def make_stills(source, count, labels=("car",)):
    names = [f"{source}/{labels}{number}" for number in range(count)]
    return [Candidate(name, source, name, labels) for name in names]


def sort_candidates(candidates):
    return [candidates[index] for index in rank_candidates(candidates)]


def test_a_small_source_is_interleaved_with_a_large_one():
    first = sort_candidates(make_stills("large", 500) + make_stills("small", 5))[:10]
    assert sum(item.source == "small" for item in first) == 5


def test_rare_classes_come_early():
    first = sort_candidates(make_stills("a", 500) + make_stills("a", 3, ("boat",)))[:6]
    assert sum(item.labels == ("boat",) for item in first) == 3


def test_one_long_flight_does_not_displace_other_groups():
    long = [Candidate(f"a/{number}", "a", "long", ("car",)) for number in range(500)]
    assert len({item.group for item in sort_candidates(long + make_stills("a", 9))[:10]}) == 10


def test_unlabelled_images_are_excluded_and_those_with_many_classes_come_last():
    crowded = make_stills("a", 1, tuple("abcdefghijklmnop"))
    result = sort_candidates(crowded + make_stills("a", 3, ()) + make_stills("a", 20))
    assert (len(result), result[-1:]) == (21, crowded)


def test_the_order_survives_shuffling_and_additions():
    old = make_stills("a", 200) + make_stills("a", 30, ("boat", "car")) + make_stills("b", 50)
    assert sort_candidates(old[::-1]) == sort_candidates(old)
    assert [
        item for item in sort_candidates(old + make_stills("c", 40)) if item.source != "c"
    ] == sort_candidates(old)
    assert (
        len(
            set(sort_candidates(old)[:40])
            - set(sort_candidates(old + make_stills("a", 1, ("bus",)))[:40])
        )
        <= 1
    )
