name: au-air
kind: fop
description: Road traffic from a low drone
license: CC-BY-NC-SA-2.0 AND CC-BY-NC-2.0
commercial: false
redistribution: true
citation: >-
  Bozcan and Kayacan. AU-AIR: A multi-modal unmanned aerial vehicle dataset for low altitude traffic
  surveillance. ICRA 2020.
homepage: https://bozcani.github.io/auairdataset
paper: {images: 1190, instances: 4666, categories: 8}
official_images: 32823
image_size: [1920, 1080]
download:
  size_gb: 2.2
  instructions: >-
    Download the images, https://drive.google.com/file/d/1pJ3xfKtHiTdysX5G3dxqKTdGESOBYCxJ/view (2.2
    GB), and the labels, https://drive.google.com/file/d/1boGF0L6olGe_Nu7rd1R8N7YmQErCb0xA/view, in
    a browser.

root: au-air
images: "**/images/*"
labels: {format: au-air, path: "**/annotations.json"}
sequence: 'frame_(?P<sequence>\d+_x+)_(?P<frame>\d+)'
complete: false  # parked cars often have no box, or one box for the whole lot
classes:
  Human: person
  Car: car
  Truck: truck
  Van: van
  Motorbike: motorcycle
  Bicycle: bicycle
  Bus: bus
  Trailer: trailer
