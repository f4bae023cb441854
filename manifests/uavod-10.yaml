name: uavod-10
kind: fop
description: Small buildings, wells, towers and ships in survey photos
license: CC-BY-NC-ND-4.0
commercial: false
redistribution: false
citation: >-
  Han et al. A context-scale-aware detector and a new benchmark for remote sensing small weak object
  detection in unmanned aerial vehicle images. International Journal of Applied Earth Observation
  and Geoinformation 112, 2022.
homepage: https://github.com/weihancug/10-category-UAV-small-weak-object-detection-dataset-UAVOD10
paper: {images: 844, instances: 18334, categories: 10}
official_images: 844
image_size: [1889, 1445]
download:
  instructions: >-
    Download https://drive.google.com/file/d/1emLAe7002_syWNxsTO0MgVg4knokFVlQ/view in a browser.

root: uavod-10
images: "**/JPEGImages/*"
labels: {format: voc, path: "**/Annotations/{stem}.xml", difficult: keep}
complete: true
tiles: false  # as in the paper, whose counts equal the official ones
classes:
  building: building
  prefabricated-house: prefabricated house
  ship: ship
  well: well
  cable-tower: pylon
  vehicle: {vague: true}
  cultivation-mesh-cage: fish farm cage
  quarry: quarry
  pool: pool
  landslide: landslide
