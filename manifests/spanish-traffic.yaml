name: spanish-traffic
kind: fod
description: Cars and motorcycles at junctions in Spain
license: CC-BY-4.0
commercial: true
redistribution: true
citation: >-
  Bemposta Rosende, Ghisler, Fernández-Andrés and Sánchez-Soriano. Dataset: Traffic images captured
  from UAVs for use in training machine vision algorithms for traffic management. Data 7(5), 2022.
homepage: https://zenodo.org/records/5776219
paper: {images: 14490, instances: 152594, categories: 3}
official_images: 15070
download:
  size_gb: 34.7
  instructions: >-
    Download the 12 archives (34.7 GB) from https://zenodo.org/records/5776219 and give each a
    directory of its own, since their file names repeat. The Kaggle copy works too.

root: spanish-traffic
images: "{**sequence}/*"
labels: {format: yolo, path: "{folder}/{stem}.txt"}
complete: true
classes:
  0: car
  1: motorcycle  # `moto` in some archives' name lists, `motorbike` in others
