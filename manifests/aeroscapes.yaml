name: aeroscapes
kind: fop
description: Low flights over streets and parks, with class masks
license: CC-BY-SA-4.0
commercial: true
redistribution: true
citation: >-
  Nigam, Huang and Ramanan. Ensemble knowledge transfer for semantic segmentation. WACV 2018.
homepage: https://github.com/ishann/aeroscapes
paper: {images: 1110, instances: 8145, categories: 168}
official_images: 3269
image_size: [1280, 720]
download:
  instructions: >-
    Download https://drive.google.com/file/d/1WmXcm0IamIA0QPpyxRfWKnicxZByA60v/view in a browser.

root: aeroscapes
images: "**/JPEGImages/*"
labels: {format: index-mask, path: "**/SegmentationClass/{stem}.png"}
sequence: '(?P<sequence>\d+)_(?P<frame>\d+)'
splits:
  lists: {train: "**/ImageSets/trn.txt", val: "**/ImageSets/val.txt"}
complete: true
classes:
  0: {name: background, role: stuff}
  1: {name: person, join_small: true}
  2: {name: bicycle, raw: bike, cut_by: person, join_px: 10, join_small: true}  # under its rider
  3: {name: car, join_small: true}
  4: drone
  5: boat
  6: {name: animal, vague: true}
  7: {name: obstacle, vague: true}
  8: {name: construction, role: stuff}
  9: {name: vegetation, role: stuff}
  10: {name: road, role: stuff}
  11: {name: sky, role: stuff}
