from hypothesis import given
from hypothesis import strategies as st

from labelengine.core.partitions import partition_items


@given(st.lists(st.text(max_size=4), unique=True, max_size=200), st.integers(1, 40))
def test_partitions_keep_every_item_in_order_and_are_bounded(items, target_size):
    partitions = list(partition_items(items, target_size, str))
    assert [item for partition in partitions for item in partition] == items
    assert all(0 < len(partition) <= 2 * target_size for partition in partitions)


def test_an_inserted_item_changes_few_partitions():
    def get_partitions(items):
        return set(map(tuple, partition_items(items, 32, str)))

    items = [f"{index}.jpg" for index in range(4000)]
    before = get_partitions(items)
    changed_counts = [
        len(get_partitions([*items[:index], "new.jpg", *items[index:]]) - before)
        for index in range(0, 4000, 100)
    ]
    assert sum(changed_counts) / len(changed_counts) < 1.5
