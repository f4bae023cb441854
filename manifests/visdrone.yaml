name: visdrone
kind: fod
description: Traffic and people in Chinese cities (VisDrone2019-DET)
license: CC-BY-NC-SA-3.0 (unconfirmed)
commercial: false
redistribution: true
citation: >-
  Zhu et al. Detection and tracking meet drones challenge. IEEE TPAMI 44(11), 2021.
homepage: https://github.com/VisDrone/VisDrone-Dataset
paper: {images: 8629, instances: 457066, categories: 10}
official_images: 8629
image_size: [1400, 1050]
download:
  size_gb: 1.8
  files:
    # A third party's mirror. The home page links the publisher's copies on Google Drive.
    - url: https://github.com/ultralytics/assets/releases/download/v0.0.0/VisDrone2019-DET-train.zip
    - url: https://github.com/ultralytics/assets/releases/download/v0.0.0/VisDrone2019-DET-val.zip
    - url: https://github.com/ultralytics/assets/releases/download/v0.0.0/VisDrone2019-DET-test-dev.zip
      into: VisDrone2019-DET-test-dev

root: visdrone
images: "**/VisDrone2019-DET-{split:train,val,test-dev}/images/*"
labels:
  format: visdrone
  path: "**/VisDrone2019-DET-{split:train,val,test-dev}/annotations/{stem}.txt"
sequence: '^(?P<sequence>\d+)_(?P<frame>\d+)_'
complete: true
classes:
  0: {name: ignored region, role: ignore}
  1: pedestrian
  2: {name: person, raw: people}  # neither standing nor walking
  3: bicycle
  4: car
  5: van
  6: truck
  7: tricycle
  8: {name: awning tricycle, raw: awning-tricycle}
  9: bus
  10: {name: motorcycle, raw: motor}
  11: {name: others, role: ignore}
