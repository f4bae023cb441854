# The sample images in HIT-UAV's repository. Names begin with day or night and the altitude in
# metres. One such flight is held out entirely, since neighbouring frames would leak.
name: hit-uav
license: CC-BY-4.0
citation: Suo et al., HIT-UAV, 2023
root: hit-uav
images: rotate_xml/JPEGImages/*.jpg
labels: {format: voc, path: "normal_xml/Annotations/{stem}.xml"}
sequence: '^(?P<sequence>\d+_\d+)_'
splits: {sequences: {test: ["0_110"]}, default: train}
classes:
  Person: person
  Car: car
  Bicycle: bicycle
  OtherVehicle: other vehicle
  DontCare: {role: ignore}
