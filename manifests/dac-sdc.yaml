name: dac-sdc
kind: fop
description: One followed target a clip
license: none stated for the images (the contest repository is MIT)
commercial: null
redistribution: null
citation: >-
  Xu et al. DAC-SDC: Design Automation Conference System Design Contest 2022 dataset. 2022.
homepage: https://byuccl.github.io/dac_sdc_2022/
paper: {images: 4547, instances: 4547, categories: 12}
official_images: 93520
image_size: [640, 360]
download:
  instructions: >-
    Download the training data from https://byu.box.com/s/hdgztcu12j7fij397jmd68h4og6ln1jw or
    https://www.kaggle.com/datasets/charitarth/dacsystemdesigncontest in a browser.

root: dac-sdc
images: "**/{sequence}/*"
labels:
  format: voc
  path: "{folder}/{stem}.xml"
  class_pattern: '^[A-Za-z]{3}'  # names such as `boat1` are told apart by three letters
splits: {default: train}
complete: false  # only the target has a box; `find_objects: true` adds the rest
classes:
  boa: {name: boat, raw: boat}
  bui: {name: building, raw: building}
  car: {name: car, raw: car}
  dro: {name: drone, raw: drone}
  gro: {name: person, raw: group}  # one member of a group
  hor: {name: horse rider, raw: horseride}
  par: {name: paraglider, raw: paraglider}
  per: {name: person, raw: person}
  rid: {name: rider, raw: riding, vague: true}
  tru: {name: truck, raw: truck}
  wak: {name: wakeboarder, raw: wakeboard}
  wha: {name: whale, raw: whale}
