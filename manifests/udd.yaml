name: udd
kind: fop
description: Campuses and towns, with class masks (UDD6)
license: non-commercial
commercial: false
redistribution: null
citation: >-
  Chen, Wang, Lu, Chen and Wang. Large-scale structure from motion with semantic constraints of
  aerial images. PRCV 2018.
homepage: https://github.com/MarcWong/UDD
paper: {images: 1164, instances: 20846, categories: 141}
official_images: 141
image_size: [4000, 3000]
download:
  instructions: >-
    Download https://drive.google.com/file/d/1BNL8HNFRiNjSzdcQJo-uXiejZJ6DgunY/view in a browser.

root: udd
# UDD5, in the same archive, shares images with UDD6 and numbers its classes differently.
images: "**/UDD6/{split}/src/*"
labels: {format: index-mask, path: "**/UDD6/{split}/gt/{stem}.png", min_px: 50}
complete: [vehicle]  # adjoining roofs merge
# Copies of the masks hold either the indices or the colours.
classes:
  0: {name: other, role: stuff, colour: [0, 0, 0]}
  1: {name: facade, role: stuff, colour: [102, 102, 156]}
  2: {name: road, role: stuff, colour: [128, 64, 128]}
  3: {name: vegetation, role: stuff, colour: [107, 142, 35]}
  4: {name: vehicle, vague: true, colour: [0, 0, 142]}
  5: {name: roof, min_px: 1000, colour: [70, 70, 70]}
