name: xview
kind: fod
description: Sixty classes in satellite images, for evaluation
license: CC-BY-NC-SA-4.0
commercial: false
redistribution: true
citation: >-
  Lam et al. xView: Objects in context in overhead imagery. arXiv:1802.07856, 2018.
homepage: https://challenge.xviewdataset.org
official_images: 846
download:
  size_gb: 20.7
  instructions: >-
    Register at https://challenge.xviewdataset.org and download the training images and labels.

root: xview
images: "**/{split:train}_images/*"  # the labels of `val_images` are withheld
labels: {format: xview, path: "**/xView_train.geojson"}
complete: true
classes:
  11: fixed-wing aircraft
  12: small aircraft
  13: cargo plane
  15: helicopter
  17: passenger vehicle
  18: small car
  19: bus
  20: pickup truck
  21: utility truck
  23: truck
  24: cargo truck
  25: {name: box truck, raw: truck w/box}
  26: truck tractor
  27: trailer
  28: {name: flatbed truck, raw: truck w/flatbed}
  29: {name: tanker truck, raw: truck w/liquid}
  32: crane truck
  33: railway vehicle
  34: {name: railway passenger car, raw: passenger car}
  35: {name: railway cargo car, raw: cargo car}
  36: {name: railway flat car, raw: flat car}
  37: {name: railway tank car, raw: tank car}
  38: locomotive
  40: maritime vessel
  41: motorboat
  42: sailboat
  44: tugboat
  45: barge
  47: fishing vessel
  49: ferry
  50: yacht
  51: container ship
  52: oil tanker
  53: engineering vehicle
  54: tower crane
  55: container crane
  56: reach stacker
  57: straddle carrier
  59: mobile crane
  60: dump truck
  61: haul truck
  62: {name: scraper or tractor, raw: scraper/tractor}
  63: {name: front loader or bulldozer, raw: front loader/bulldozer}
  64: excavator
  65: cement mixer
  66: ground grader
  71: {name: hut or tent, raw: hut/tent}
  72: shed
  73: building
  74: aircraft hangar
  76: damaged building
  77: facility
  79: construction site
  83: vehicle lot
  84: helipad
  86: storage tank
  89: shipping container lot
  91: shipping container
  93: pylon
  94: tower
  75: {name: unlisted type 75, role: ignore}
  82: {name: unlisted type 82, role: ignore}
