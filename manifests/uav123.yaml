name: uav123
kind: fop
description: One followed target a clip; eight clips are simulated
license: none stated
commercial: null
redistribution: null
citation: >-
  Mueller, Smith and Ghanem. A benchmark and simulator for UAV tracking. ECCV 2016.
homepage: https://cemse.kaust.edu.sa/ivul/uav123
paper: {images: 2091, instances: 12729, categories: 3}
official_images: 113476
image_size: [1280, 720]
download:
  instructions: >-
    Download
    https://drive.google.com/file/d/0B6sQMCU1i4NbNGxWQzRVak5yLWs/view?resourcekey=0-IjwQcWEzP2x3ec8kXtLBpA
    in a browser. The smaller UAV123_10fps works too, with a third of the images.

root: uav123
images: "**/data_seq/{release:UAV123,UAV123_10fps}/{sequence}/*"
labels:
  - format: sot
    path: "**/anno/{release:UAV123}/{sequence}.txt"
    frame_offset: 1
    parts:  # bird1_2.txt starts at frame 775 of the directory bird1
      bird1: [1, 775, 1573]
      car1: [1, 751, 1627]
      car6: [1, 487, 1807, 2953, 3925]
      car8: [1, 1357]
      car16: [1, 415]
      group1: [1, 1333, 2515, 3925]
      group2: [1, 907, 1771]
      group3: [1, 1567, 2827, 4369]
      person2: [1, 1189]
      person4: [1, 1501]
      person5: [1, 877]
      person7: [1, 1249]
      person8: [1, 1075]
      person12: [1, 601]
      person14: [1, 847, 1813]
      person17: [1, 1501]
      person19: [1, 1243, 2791]
      truck4: [1, 577]
      uav1: [1, 1555, 2473]
  - format: sot
    path: "**/anno/{release:UAV123_10fps}/{sequence}.txt"
    frame_offset: 1
    parts:
      bird1: [1, 259, 525]
      car1: [1, 251, 543]
      car6: [1, 163, 603, 985, 1309]
      car8: [1, 453]
      car16: [1, 139]
      group1: [1, 445, 839, 1309]
      group2: [1, 303, 591]
      group3: [1, 523, 943, 1457]
      person2: [1, 397]
      person4: [1, 501]
      person5: [1, 293]
      person7: [1, 417]
      person8: [1, 359]
      person12: [1, 201]
      person14: [1, 283, 605]
      person17: [1, 501]
      person19: [1, 415, 931]
      truck4: [1, 193]
      uav1: [1, 519, 825]
complete: false  # only the target has a box; `find_objects: true` adds the rest
classes:
  bike: cyclist
  bird: bird
  boat: boat
  building: building
  car: car
  group: person  # one member of a group
  person: person
  truck: truck
  uav: drone
  wakeboard: wakeboarder
