# The CATS Lab's Drone-View Vehicle Image Set. Names begin with one of four camera views. The last
# view is held out entirely, since a random split would leak.
name: cats
citation: CATS Lab, Drone-View Vehicle Image Set, 2022
root: cats-vehicles
images: images/*.jpg
labels: {format: yolo, path: "labels/{stem}.txt"}
sequence: '^(?P<sequence>\d)_'
splits: {sequences: {test: ["3"]}, default: train}
classes: [car]
