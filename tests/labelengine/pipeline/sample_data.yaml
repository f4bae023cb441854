description: Every kind of source, from the real samples. Build it with `--data-root ../shared/data`.
sources:
  - {source: visdrone, root: visdrone-det}
  - name: hit-uav
    kind: fop
    root: hit-uav/rotate_xml
    images: JPEGImages/*
    labels: {format: rotated-xml, path: "Annotations/{stem}.xml"}
    complete: true
    dedup: false
    classes:
      Person: person
      Car: car
      Bicycle: bicycle
      OtherVehicle: {name: vehicle, vague: true}
      DontCare: {role: ignore}
  - aeroscapes
  - {source: uav123, root: uav123-10fps}
  - name: dota
    images: images/*
    labels: {format: dota, path: "labelTxt/{stem}.txt"}
    classes: {small-vehicle: small vehicle, large-vehicle: large vehicle}
  - name: video
  - {name: unlabelled, exclude: dac-sdc-frames/1*}
settings:
  captions.count: 12
