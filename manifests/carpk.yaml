name: carpk
kind: fod
description: Cars in four parking lots
license: research only, by signed agreement
commercial: false
redistribution: false
citation: >-
  Hsieh, Lin and Hsu. Drone-based object counting by spatially regularized regional proposal
  networks. ICCV 2017.
homepage: https://lafi.github.io/LPN/
paper: {images: 1448, instances: 89642, categories: 1}
official_images: 1448
image_size: [1280, 720]
download:
  size_gb: 2
  instructions: >-
    Sign the agreement at https://lafi.github.io/LPN/ to get the password, and download the archive
    (about 2 GB).

root: carpk
images: "**/data/Images/*"
exclude: "**/PUCPR*/**"  # in the same archive, and no part of CARPK
labels: {format: corner-text, path: "**/data/Annotations/{stem}.txt", single_class: car}
sequence: '(?P<sequence>.+)_(?P<frame>\d+)$'
splits:
  lists: {train: "**/ImageSets/train.txt", test: "**/ImageSets/test.txt"}
complete: true  # people and motorcycles have no boxes
classes:
  car: car
