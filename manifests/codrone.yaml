name: codrone
kind: fod
description: Streets and waterways of several cities, with rotated boxes
license: CC-BY-NC-SA-4.0
commercial: false
redistribution: true
citation: >-
  Ye et al. More clear, more flexible, more precise: A comprehensive oriented object detection
  benchmark for UAV. 2025.
homepage: https://github.com/AHideoKuzeA/CODrone-A-Comprehensive-Oriented-Object-Detection-benchmark-for-UAV
paper: {images: 50414, instances: 413750, categories: 12}
official_images: 10000  # rounded down
image_size: [3840, 2160]
download:
  instructions: >-
    Download https://drive.google.com/file/d/1FQ6mUaOr_kATDaH7N2bObD5SRRkV7qJy/view or
    https://pan.quark.cn/s/6028b38fe7c8 in a browser.

root: codrone
images: "**/{split:train,val,test}/images/*"
# `labels/` repeats these as XML.
labels: {format: dota, path: "**/{split:train,val,test}/annfile/{stem}.txt"}
sequence: '(?P<sequence>.+)_frame_(?P<frame>\d+)'
complete: true
classes:
  car: car
  truck: truck
  bus: bus
  traffic-light: traffic light
  traffic-sign: traffic sign
  bridge: bridge
  people: person
  bicycle: bicycle
  motor: motorcycle
  tricycle: tricycle
  boat: boat
  ship: ship
  ignored: {role: ignore}
