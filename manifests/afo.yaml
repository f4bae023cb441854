name: afo
kind: fop
description: People, boards and boats on the water
license: CC-BY-NC-SA-3.0-IGO
commercial: false
redistribution: true
citation: >-
  Gąsienica-Józkowy, Knapik and Cyganek. An ensemble deep learning method with optimized weights for
  drone-based water rescue and surveillance. Integrated Computer-Aided Engineering, 2021.
homepage: https://www.kaggle.com/datasets/jangsienicajzkowy/afo-aerial-dataset-of-floating-objects
paper: {images: 1811, instances: 7128, categories: 6}
official_images: 3640  # in its split lists; the authors count 3,647
image_size: [3840, 2160]
download:
  instructions: >-
    With a Kaggle account, download version 1 of
    https://www.kaggle.com/datasets/jangsienicajzkowy/afo-aerial-dataset-of-floating-objects (all
    three parts).

root: afo
images: "**/images/*"
# `2categories` and `1category` repeat these boxes under coarser names.
labels: {format: yolo, path: "**/6categories/{stem}.txt"}
sequence: '(?P<sequence>.+)_(?P<frame>\d+)$'
splits:
  lists: {train: "**/train.txt", val: "**/validation.txt", test: "**/test.txt"}
complete: true
classes:
  0: {name: person, raw: human}
  1: {name: surfboard, raw: wind/sup-board}
  2: boat
  3: {name: buoy, raw: bouy}
  4: sailboat
  5: kayak
