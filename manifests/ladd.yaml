name: ladd
kind: fod
description: People in forest and field, for search and rescue
license: GPL-3.0
commercial: true
redistribution: true
citation: >-
  Shuranov et al. LADD: Lacmus drone dataset. 2023.
homepage: https://www.kaggle.com/datasets/mersico/lacmus-drone-dataset-ladd-v40
paper: {images: 3112, instances: 5019, categories: 1}
official_images: 1365
image_size: [4000, 3000]
download:
  instructions: >-
    With a Kaggle account, download version 3 of
    https://www.kaggle.com/datasets/mersico/lacmus-drone-dataset-ladd-v40 (later versions hold
    more).

root: ladd
images: "**/images/*"
labels: {format: voc, path: "**/VOC-format/{stem}.xml"}
complete: true
classes:
  Pedestrian: person  # in any pose
