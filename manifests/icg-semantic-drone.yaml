name: icg-semantic-drone
kind: fop
description: Gardens and houses from straight above, with class masks
license: non-commercial, no redistribution
commercial: false
redistribution: false
citation: >-
  Semantic Drone Dataset. Institute of Computer Graphics and Vision, Graz University of Technology.
homepage: https://www.tugraz.at/index.php?id=22387
paper: {images: 5121, instances: 35979, categories: 548}
official_images: 400
image_size: [6000, 4000]
download:
  instructions: >-
    Fill in the request form linked from https://www.tugraz.at/index.php?id=22387 and download
    version 1.1.

root: icg-semantic-drone
images: ["**/training_set/images/*", "**/original_images/*"]
labels:
  - {format: rgb-mask, path: "**/gt/semantic/label_images/{stem}.png", min_px: 50}
  - {format: index-mask, path: "**/label_images_semantic/{stem}.png", min_px: 50}  # on Kaggle
splits: {default: train}
complete: true
classes:  # trees and roofs merge with their neighbours, so they are stuff here
  0: {name: unlabeled, role: stuff, colour: [0, 0, 0]}
  1: {name: paved-area, role: stuff, colour: [128, 64, 128]}
  2: {name: dirt, role: stuff, colour: [130, 76, 0]}
  3: {name: grass, role: stuff, colour: [0, 102, 0]}
  4: {name: gravel, role: stuff, colour: [112, 103, 87]}
  5: {name: water, role: stuff, colour: [28, 42, 168]}
  6: {name: rocks, role: stuff, colour: [48, 41, 30]}
  7: {name: swimming pool, raw: pool, colour: [0, 50, 89]}
  8: {name: vegetation, role: stuff, colour: [107, 142, 35]}
  9: {name: roof, role: stuff, colour: [70, 70, 70]}
  10: {name: wall, role: stuff, colour: [102, 102, 156]}
  11: {name: window, colour: [254, 228, 12]}
  12: {name: door, colour: [254, 148, 12]}
  13: {name: fence, role: stuff, colour: [190, 153, 153]}
  14: {name: fence pole, raw: fence-pole, colour: [153, 153, 153]}
  15: {name: person, join_small: true, colour: [255, 22, 96]}
  16: {name: dog, join_small: true, colour: [102, 51, 0]}
  17: {name: car, join_small: true, colour: [9, 143, 150]}
  18: {name: bicycle, cut_by: person, join_px: 10, join_small: true, colour: [119, 11, 32]}
  19: {name: tree, role: stuff, colour: [51, 51, 0]}
  20: {name: bald-tree, role: stuff, colour: [190, 250, 190]}
  21: {name: AR marker, raw: ar-marker, colour: [112, 150, 146]}
  22: {name: obstacle, vague: true, colour: [2, 135, 115]}
  23: {name: conflicting, role: stuff, colour: [255, 0, 0]}
