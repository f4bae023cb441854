# A short run from random weights, for a CPU. Objects are small, so it trains on windows. Images
# are shrunk, since the held-out flight is higher: score it at the camera's own 640 px.
steps: 3200
batch_size: 8
image_size: 480
prompts: {closed_set: true}
augment: {window: 160, mosaic: 0.5, scale: 0.4, contrast: 0.5}
optimiser: {name: adamw, lr: 0.002}
