"""Feeds a corpus to a custom training loop.

python examples/torch_dataset.py CORPUS
"""

import sys

from torch.utils.data import DataLoader

from detector import CorpusDataset

# Images differ in size and in their number of boxes, so a batch is a list.
loader = DataLoader(CorpusDataset(sys.argv[1]), batch_size=4, shuffle=True, collate_fn=list)
for item in next(iter(loader)):
    print(item["image_id"], tuple(item["image"].shape), item["boxes"].shape[0], "boxes")
