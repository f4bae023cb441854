name: simd
kind: fod
description: Vehicles, aircraft and boats in satellite images, for evaluation
license: none stated
commercial: null
redistribution: null
citation: >-
  Haroon, Shahzad and Fraz. Multisized object detection using spaceborne optical imagery. IEEE
  JSTARS 13, 2020.
homepage: https://github.com/ihians/simd
official_images: 5000
image_size: [1024, 768]
download:
  instructions: >-
    Download https://drive.google.com/file/d/1IUB__JPaBj3XEtfeIVr5Tlg_SD5rwa05/view,
    https://drive.google.com/file/d/1fy8dI-2dKPJprlZlZIB_XM0gh9LqL_Cn/view and
    https://drive.google.com/file/d/1QxipseJnt1y5enieUUh16k22Vuhr7E6S/view in a browser, and
    training.txt, validation.txt and testing.txt from the directory full-dataset of
    https://github.com/ihians/simd as well.

root: simd
images: "**"
labels:
  - {format: yolo, path: ["{folder}/{stem}.txt", "**/{stem}.txt"]}
  - {format: voc, path: ["{folder}/{stem}.xml", "**/{stem}.xml"]}
splits:
  lists: {train: "**/training.txt", val: "**/validation.txt", test: "**/testing.txt"}
complete: true
classes:
  0: car
  1: truck
  2: van
  3: {name: long vehicle, raw: longvehicle}
  4: bus
  5: airliner
  6: {name: propeller aircraft, raw: propeller}
  7: {name: trainer aircraft, raw: trainer}
  8: {name: chartered aircraft, raw: chartered}
  9: {name: fighter jet, raw: fighter}
  10: {name: other aircraft, raw: other}
  11: {name: stair truck, raw: stairtruck}
  12: {name: pushback truck, raw: pushbacktruck}
  13: helicopter
  14: boat
  others: other aircraft  # the spelling in the VOC files
