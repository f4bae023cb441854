name: dior
kind: fod
description: Twenty classes in satellite images, for evaluation
license: CC-BY-NC-4.0
commercial: false
redistribution: true
citation: >-
  Li, Wan, Cheng, Meng and Han. Object detection in optical remote sensing images: A survey and a
  new benchmark. ISPRS Journal 159, 2020.
homepage: https://gcheng-nwpu.github.io/#Datasets
official_images: 23463
image_size: [800, 800]
download:
  files:
    # A third party's mirror.
    - url: https://hf.co/datasets/torchgeo/dior/resolve/ec7be9567d2e08eb3d3401c15a52ee2145d0ef01/Images_trainval.zip
      md5: 070e9314120403e5c965d12fe5321cb0
    - url: https://hf.co/datasets/torchgeo/dior/resolve/ec7be9567d2e08eb3d3401c15a52ee2145d0ef01/Annotations_trainval.zip
      md5: 90e045de37255c5919bbecf659b72c1a
    - url: https://hf.co/datasets/torchgeo/dior/resolve/ec7be9567d2e08eb3d3401c15a52ee2145d0ef01/Images_test.zip
      md5: 97f3cbc86de0867624a6a34190c694ae
  instructions: >-
    The mirror has no test labels and no split lists. Download Annotations.zip,
    https://drive.google.com/file/d/1KoQzqR20qvIXDf1qsXCHGxD003IPmXMw/view, and the ImageSets linked
    from https://gcheng-nwpu.github.io/#Datasets in a browser.

root: dior
images: ["**/JPEGImages-{split:trainval,test}/*", "**/Images/{split:trainval,test}/*"]
labels:
  format: voc
  path: ["**/Horizontal Bounding Boxes/{stem}.xml", "**/Annotations/trainval/{stem}.xml"]
splits:
  lists: {train: "**/Main/train.txt", val: "**/Main/val.txt", test: "**/Main/test.txt"}
complete: true
classes:
  airplane: airplane
  airport: airport
  baseballfield: baseball field
  basketballcourt: basketball court
  bridge: bridge
  chimney: chimney
  dam: dam
  Expressway-Service-area: expressway service area
  Expressway-toll-station: expressway toll station
  golffield: golf course
  groundtrackfield: running track
  harbor: harbor
  overpass: overpass
  ship: ship
  stadium: stadium
  storagetank: storage tank
  tenniscourt: tennis court
  trainstation: train station
  vehicle: vehicle
  windmill: wind turbine
