name: seadronessee
kind: fod
description: Swimmers and boats in open water
license: CC0-1.0
commercial: true
redistribution: true
citation: >-
  Varga, Kiefer, Messmer and Zell. SeaDronesSee: A maritime benchmark for detecting humans in open
  water. WACV 2022.
homepage: https://seadronessee.cs.uni-tuebingen.de/dataset
paper: {images: 27042, instances: 60566, categories: 5}
official_images: 10477
image_size: [3840, 2160]
download:
  instructions: >-
    Download the images and annotations of "Object Detection v2" from
    https://seadronessee.cs.uni-tuebingen.de/dataset (train and val; the test labels are withheld).

root: seadronessee
images: "**/images/{split:train,val}/*"
# Each image's record names its video and frame.
labels: {format: coco, path: "**/instances_{split:train,val}.json"}
complete: true
classes:
  ignored: {role: ignore}
  swimmer: swimmer
  boat: boat
  jetski: jet ski
  life_saving_appliances: life-saving appliance
  buoy: buoy
