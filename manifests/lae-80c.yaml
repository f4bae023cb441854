name: lae-80c
kind: fod
description: Eighty classes from five satellite sets, for evaluation
license: those of its parts, such as DOTA, DIOR and xView (the card says MIT)
commercial: false
redistribution: null
citation: >-
  Pan et al. Locate anything on Earth: Advancing open-vocabulary object detection for remote sensing
  community. AAAI 2025.
homepage: https://huggingface.co/datasets/jaychempan/LAE-1M
official_images: 3592
download:
  size_gb: 2
  files:
    - url: https://huggingface.co/datasets/jaychempan/LAE-1M/resolve/60ce78a91a09ea9975eba6de18ffe621936dbc0f/LAE-80C/LAE-80C-benchmark.json
      sha256: 7e848c531a0bdfdfea58ea3db298ad7db697084a3c5bd98fa4f353b316599fb2
    - url: https://huggingface.co/datasets/jaychempan/LAE-1M/resolve/60ce78a91a09ea9975eba6de18ffe621936dbc0f/LAE-80C/images.zip
      sha256: 288988fe25a3d7173c5085d0660b785bdc6a819559db3d7af78e60a1ee7cb398

root: lae-80c
images: "**/images/*"
labels: {format: coco, path: "**/LAE-80C-benchmark.json"}
splits: {default: test}
complete: true
classes:  # an image is labelled only for the classes of the set that it comes from
  airplane: {name: airplane, group: dior}
  airport: {name: airport, group: dior}
  groundtrackfield: {name: running track, group: dior}
  harbor: {name: harbor, group: dior}
  baseballfield: {name: baseball field, group: dior}
  overpass: {name: overpass, group: dior}
  basketballcourt: {name: basketball court, group: dior}
  bridge: {name: bridge, group: dior}
  stadium: {name: stadium, group: dior}
  storagetank: {name: storage tank, group: dior}
  tenniscourt: {name: tennis court, group: dior}
  expressway service area: {name: expressway service area, group: dior}
  trainstation: {name: train station, group: dior}
  expressway toll station: {name: expressway toll station, group: dior}
  vehicle: {name: vehicle, group: dior}
  golffield: {name: golf course, group: dior}
  windmill: {name: wind turbine, group: dior}
  dam: {name: dam, group: dior}
  helicopter: {name: helicopter, group: dota}
  roundabout: {name: roundabout, group: dota}
  soccer ball field: {name: soccer field, group: dota}
  swimming pool: {name: swimming pool, group: dota}
  container crane: {name: container crane, group: dota}
  helipad: {name: helipad, group: dota}
  Bus: {name: bus, group: fair1m}
  Cargo Truck: {name: cargo truck, group: fair1m}
  Dry Cargo Ship: {name: dry cargo ship, group: fair1m}
  Dump Truck: {name: dump truck, group: fair1m}
  Engineering Ship: {name: engineering ship, group: fair1m}
  Excavator: {name: excavator, group: fair1m}
  Fishing Boat: {name: fishing boat, group: fair1m}
  Intersection: {name: intersection, group: fair1m}
  Liquid Cargo Ship: {name: liquid cargo ship, group: fair1m}
  Motorboat: {name: motorboat, group: fair1m}
  Passenger Ship: {name: passenger ship, group: fair1m}
  Small Car: {name: small car, group: fair1m}
  Tractor: {name: tractor, group: fair1m}
  Trailer: {name: trailer, group: fair1m}
  Truck Tractor: {name: truck tractor, group: fair1m}
  Tugboat: {name: tugboat, group: fair1m}
  Van: {name: van, group: fair1m}
  Warship: {name: warship, group: fair1m}
  working condensing tower: {name: working cooling tower, group: power plants}
  unworking condensing tower: {name: idle cooling tower, group: power plants}
  working chimney: {name: working chimney, group: power plants}
  unworking chimney: {name: idle chimney, group: power plants}
  Fixed-wing Aircraft: {name: fixed-wing aircraft, group: xview}
  Small Aircraft: {name: small aircraft, group: xview}
  Cargo Plane: {name: cargo plane, group: xview}
  Pickup Truck: {name: pickup truck, group: xview}
  Utility Truck: {name: utility truck, group: xview}
  Passenger Car: {name: railway passenger car, group: xview}
  Cargo Car: {name: railway cargo car, group: xview}
  Flat Car: {name: railway flat car, group: xview}
  Locomotive: {name: locomotive, group: xview}
  Sailboat: {name: sailboat, group: xview}
  Barge: {name: barge, group: xview}
  Ferry: {name: ferry, group: xview}
  Yacht: {name: yacht, group: xview}
  Oil Tanker: {name: oil tanker, group: xview}
  Engineering Vehicle: {name: engineering vehicle, group: xview}
  Tower crane: {name: tower crane, group: xview}
  Reach Stacker: {name: reach stacker, group: xview}
  Straddle Carrier: {name: straddle carrier, group: xview}
  Mobile Crane: {name: mobile crane, group: xview}
  Haul Truck: {name: haul truck, group: xview}
  Front loader/Bulldozer: {name: front loader or bulldozer, group: xview}
  Cement Mixer: {name: cement mixer, group: xview}
  Ground Grader: {name: ground grader, group: xview}
  Hut/Tent: {name: hut or tent, group: xview}
  Shed: {name: shed, group: xview}
  Building: {name: building, group: xview}
  Aircraft Hangar: {name: aircraft hangar, group: xview}
  Damaged Building: {name: damaged building, group: xview}
  Facility: {name: facility, group: xview}
  Construction Site: {name: construction site, group: xview}
  Shipping container lot: {name: shipping container lot, group: xview}
  Shipping Container: {name: shipping container, group: xview}
  Pylon: {name: pylon, group: xview}
  Tower: {name: tower, group: xview}
