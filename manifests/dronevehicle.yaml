name: dronevehicle
kind: fop
description: Vehicles by day and night, with rotated boxes (the RGB half)
license: none stated
commercial: null
redistribution: null
citation: >-
  Sun, Cao, Zhu and Hu. Drone-based RGB-infrared cross-modality vehicle detection via
  uncertainty-aware learning. IEEE TCSVT, 2022.
homepage: https://github.com/VisDrone/DroneVehicle
paper: {images: 27654, instances: 451618, categories: 5}
official_images: 28439
image_size: [840, 712]
download:
  size_gb: 14
  instructions: >-
    Download train, val and test from the Baidu links at https://github.com/VisDrone/DroneVehicle,
    or from the unofficial mirror https://huggingface.co/datasets/McCheng/DroneVehicle/tree/main (14
    GB).

root: dronevehicle
# `trainimgr` and `trainlabelr` are infrared, with the same names and other boxes.
images: "**/{split:train,val,test}img/*"
labels: {format: polygon-xml, path: "**/{split:train,val,test}label/{stem}.xml"}
border: 100  # of white, around a 640x512 image
complete: true
classes:
  car: car
  truck: truck
  truvk: truck
  bus: bus
  van: van
  freight car: freight car
  feright car: freight car
  feright: freight car
  "*": {role: ignore}
